#include "jit/llvm/compiler.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <mutex>

#include "jit/llvm/checked.h"
#include "jit/llvm/translate.h"
#include "runtime/fail.h"

namespace jitney::jit {

const char* generator_source_hash();  // written by cmake/SourceHash.cmake

namespace {

void start_code_generator() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  // Generators choose their own counters and addresses; these passes would take time to choose worse ones.
  // This LLVM is private to the library, so the switches reach nobody else.
  for (const char* name : {"disable-lsr", "disable-mergeicmps", "disable-constant-hoisting"}) {
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name)) {
      option->addOccurrence(0, name, "true");
    }
  }
}

std::unique_ptr<llvm::TargetMachine> make_machine(const kernels::CpuTarget& target) {
  static std::once_flag started;
  std::call_once(started, start_code_generator);
  const llvm::Triple triple{llvm::StringRef(target.triple)};
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (backend == nullptr) fail(ErrorCode::unsupported, "no code generator for {}: {}", target.level, error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(triple, target.llvm_cpu, "", options, llvm::Reloc::PIC_,
                                   llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
}

enum class Form : uint8_t { ir, assembly, object };

std::string compile(std::string_view name, const kernels::CpuTarget& target, Form form,
                    const FillModule& fill) {
  expect_memory_for_llvm();
  const auto machine = make_machine(target);
  llvm::LLVMContext context;  // one for each kernel, because a context only ever grows
  context.setDiscardValueNames(true);
  llvm::Module module(name, context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  fill(module);

  // LLVM would end the process over a malformed function.
  std::string complaint;
  llvm::raw_string_ostream complaints(complaint);
  if (llvm::verifyModule(module, &complaints)) {
    fail(ErrorCode::internal, "internal error: kernel {} is malformed: {}", name, complaint);
  }

  llvm::SmallVector<char, 0> object;
  llvm::raw_svector_ostream stream(object);
  if (form == Form::ir) {
    module.getFunction(name)->print(stream);
    return {object.begin(), object.end()};
  }
  llvm::legacy::PassManager passes;
  ensure(!machine->addPassesToEmitFile(
             passes, stream, nullptr,
             form == Form::object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile),
         "LLVM can write object files");
  passes.run(module);
  return {object.begin(), object.end()};
}

std::string compile(const kernels::Program& program, const kernels::CpuTarget& target, Form form) {
  return compile(program.name, target, form, [&](llvm::Module& module) {
    llvm::Function* function = translate(program, module);
    function->setDoesNotThrow();
    const std::string vector_bits = std::to_string(8 * target.vector_bytes);
    function->addFnAttr("min-legal-vector-width", vector_bits);
    function->addFnAttr("prefer-vector-width", vector_bits);
    if (!program.features.empty()) function->addFnAttr("target-features", program.features);
  });
}

}  // namespace

std::string compile_object(const kernels::Program& program, const kernels::CpuTarget& target) {
  return compile(program, target, Form::object);
}

std::string compile_module(std::string_view name, const kernels::CpuTarget& target, const FillModule& fill) {
  return compile(name, target, Form::object, fill);
}

std::string llvm_text(const kernels::Program& program, const kernels::CpuTarget& target) {
  return compile(program, target, Form::ir);
}

std::string assembly_text(const kernels::Program& program, const kernels::CpuTarget& target) {
  return compile(program, target, Form::assembly);
}

std::string compiler_identity() { return std::string(LLVM_VERSION_STRING " ") + generator_source_hash(); }

}  // namespace jitney::jit
