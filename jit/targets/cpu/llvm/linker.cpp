#include "jit/targets/cpu/llvm/linker.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/Debugging/ELFDebugObjectPlugin.h>
#include <llvm/ExecutionEngine/Orc/MapperJITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <cstdlib>
#include <fstream>
#include <mutex>

#include "jit/targets/cpu/llvm/checked.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/fail.h"
#include "runtime/core/counters.h"
#include "runtime/core/routines.h"
#include "runtime/os/process.h"

namespace jitney::jit {
namespace {

namespace orc = llvm::orc;
namespace jitlink = llvm::jitlink;

// Kernels are cut from slabs of address space: a mapping for each would hit the process's limit on mappings.
constexpr size_t slab_bytes = 16 * mib;

/// Gives a kernel's constants the protection of its code, so that both share pages and neighbouring kernels
/// share a mapping.
class OneSegment : public orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(orc::MaterializationResponsibility&, jitlink::LinkGraph&,
                        jitlink::PassConfiguration& passes) override {
    passes.PostPrunePasses.emplace_back([](jitlink::LinkGraph& graph) {
      for (jitlink::Section& section : graph.sections()) {
        if (section.getMemProt() == orc::MemProt::Read)
          section.setMemProt(llvm::operator|(orc::MemProt::Read, orc::MemProt::Exec));
      }
      return llvm::Error::success();
    });
  }
  llvm::Error notifyFailed(orc::MaterializationResponsibility&) override { return llvm::Error::success(); }
  llvm::Error notifyRemovingResources(orc::JITDylib&, orc::ResourceKey) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib&, orc::ResourceKey, orc::ResourceKey) override {}
};

class Linker {
 public:
  /// After a failed allocation, a new one takes over. None is destroyed: its kernels may be running, and a
  /// static JIT aborts at exit.
  static std::shared_ptr<const runtime::Kernel> link(std::string_view object, const std::string& name) {
    static Linker* current = nullptr;
    const std::shared_ptr<Library> library = std::make_shared<Library>(std::ssize(object));
    const std::lock_guard lock(mutex);
    try {
      const orc::ExecutorAddr address = with_llvm([&] {
        if (current == nullptr || current->is_broken_) current = new Linker;
        library->linker = current;
        return current->add(*library, object, name);
      });
      return std::make_shared<runtime::Kernel>(name, address.toPtr<runtime::KernelFunction>(), library);
    } catch (const std::bad_alloc&) {
      if (current != nullptr) current->is_broken_ = true;
      throw;
    }
  }

 private:
  /// Each kernel has one of its own, so that names may repeat and each can be removed.
  struct Library {
    explicit Library(int64_t bytes) : bytes(bytes) {
      runtime::Counters::process().add(runtime::Counter::code_bytes, bytes);
    }
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    ~Library() {
      runtime::Counters::process().add(runtime::Counter::code_bytes, -bytes);
      if (symbols != nullptr) linker->remove(*symbols);
    }

    int64_t bytes;
    Linker* linker = nullptr;
    orc::JITDylib* symbols = nullptr;
  };

  Linker()
      : session_(checked(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>(),
            checked(
                orc::MapperJITLinkMemoryManager::CreateWithMapper<orc::InProcessMemoryMapper>(slab_bytes))))),
        layer_(session_),
        routines_(session_.createBareJITDylib("routines")) {
    // The lookup fails too, and that is what gets reported; the default reporter would print.
    session_.setErrorReporter([](llvm::Error error) { llvm::consumeError(std::move(error)); });
    layer_.addPlugin(std::make_shared<OneSegment>());
    orc::SymbolMap symbols;
    for (const runtime::Routine& routine : runtime::routines()) {
      symbols[session_.intern(routine.symbol)] = {
          orc::ExecutorAddr::fromPtr(routine.address),
          llvm::JITSymbolFlags::Exported | llvm::JITSymbolFlags::Callable};
    }
    check(routines_.define(orc::absoluteSymbols(std::move(symbols))));

    // perf looks in this very place.
    if (secure_getenv("JITNEY_PERF") != nullptr)
      perf_map_.open(fmt::format("/tmp/perf-{}.map", runtime::process_id()), std::ios::app);
    if (secure_getenv("JITNEY_GDB") != nullptr) {
      llvm::Error error = llvm::Error::success();
      auto plugin = std::make_shared<orc::ELFDebugObjectPlugin>(session_, false, true, error);
      check(std::move(error));
      layer_.addPlugin(std::move(plugin));
    }
  }

  orc::ExecutorAddr add(Library& library, std::string_view object, const std::string& name) {
    library.symbols = &session_.createBareJITDylib(std::to_string(libraries_made_++));
    library.symbols->addToLinkOrder(routines_);
    // The lookup links it, so the object need not be copied.
    check(layer_.add(*library.symbols, llvm::MemoryBuffer::getMemBuffer(object, name, false)));
    const orc::ExecutorAddr address = checked(session_.lookup({library.symbols}, name)).getAddress();
    if (perf_map_.is_open()) {
      perf_map_ << std::hex << address.getValue() << ' ' << library.bytes << " jitney:" << name << '\n'
                << std::flush;
    }
    return address;
  }

  void remove(orc::JITDylib& symbols) noexcept {
    const std::lock_guard lock(mutex);
    try {
      if (!is_broken_)
        abandon_on_failed_allocation([&] { llvm::consumeError(session_.removeJITDylib(symbols)); });
    } catch (const std::bad_alloc&) {
      is_broken_ = true;
    }
  }

  static inline constinit runtime::ForkDelayingMutex mutex;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& routines_;
  int64_t libraries_made_ = 0;
  std::ofstream perf_map_;
  bool is_broken_ = false;
};

}  // namespace

std::shared_ptr<const runtime::Kernel> link_kernel(std::string_view object, const std::string& name) {
  return Linker::link(object, name);
}

}  // namespace jitney::jit
