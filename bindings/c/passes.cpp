// Instruments and passes that are made of callbacks.
#include "jitney/passes.h"

#include "table.h"

using namespace jitney;
using namespace jitney::c;

namespace {

class CallbackInstrument final : public Instrument {
 public:
  CallbackInstrument(jitney_instrument_fn function, std::shared_ptr<void> user)
      : function_(function), user_(std::move(user)) {}

  bool before(const PassEvent& event) override { return !skips(event, false); }
  void after(const PassEvent& event) override { skips(event, true); }

 private:
  bool skips(const PassEvent& event, bool is_after) const {
    const std::string name(event.name);
    const std::string ir(event.ir);
    jitney_pass_event copy{name.c_str(),     ir.c_str(), event.seconds, event.is_optional ? 1 : 0,
                           is_after ? 1 : 0, 0};
    const CallbackScope scope;
    scope.finish(function_(user_.get(), &copy));
    return copy.skip != 0;
  }

  jitney_instrument_fn function_;
  std::shared_ptr<void> user_;
};

class CallbackPass final : public Pass {
 public:
  CallbackPass(std::string name, jitney_traced_fn function, std::shared_ptr<void> user)
      : name_(std::move(name)), function_(function), user_(std::move(user)) {}

  std::string name() const override { return name_; }
  std::optional<Value> rewrite(Value value) const override {
    const jitney_value input = to_c(value);
    const std::vector<Value> results =
        values_from([&](jitney_value_list* outputs) { return function_(user_.get(), &input, 1, outputs); });
    if (results.size() > 1) refuse("the pass \"{}\" gave {} values in place of one", name_, results.size());
    return results.empty() ? std::nullopt : std::optional(results[0]);
  }

 private:
  std::string name_;
  jitney_traced_fn function_;
  std::shared_ptr<void> user_;
};

}  // namespace

jitney_status jitney_options_add_instrument(jitney_options* options, jitney_instrument_fn function,
                                            void* user, jitney_release_fn release) {
  return guarded([&] {
    std::shared_ptr<void> owned = adopt(user, release);
    open(options).instruments.push_back(
        std::make_shared<CallbackInstrument>(&required(function, "function"), std::move(owned)));
  });
}

jitney_status jitney_options_add_pass(jitney_options* options, const char* name, jitney_traced_fn function,
                                      void* user, jitney_release_fn release) {
  return guarded([&] {
    std::shared_ptr<void> owned = adopt(user, release);
    open(options).passes.push_back(std::make_shared<CallbackPass>(
        text_of(name, "name"), &required(function, "function"), std::move(owned)));
  });
}

jitney_status jitney_optimized_ir(const jitney_graph* graph, const jitney_tensor_list* examples,
                                  jitney_table** table) {
  return give(table,
              [&] { return Table({{"ir", optimized_ir(open(graph), types_of(open(examples).inputs()))}}); });
}

jitney_status jitney_value_node(jitney_value value, jitney_table** table, jitney_value_list** inputs) {
  return traced([&] {
    const IrNode node = node_of(from_c(value));
    jitney_table*& row = required(table, "table");
    jitney_value_list*& list = required(inputs, "inputs");
    Owned<jitney_value_list> values(new jitney_value_list(Arguments<Value>(node.inputs)));
    row = new jitney_table(Table({{"op", node.op},
                                  {"source", node.source},
                                  {"is_number", int64_t{node.number ? 1 : 0}},
                                  {"number", node.number.value_or(0)}}));
    list = values.release();
  });
}
