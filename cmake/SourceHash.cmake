# Writes OUTPUT, a C++ file that holds one hash of the contents of SOURCES.
set(digests "")
foreach(source ${SOURCES})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
file(WRITE ${OUTPUT} "namespace jitney::jit {\nconst char* generator_source_hash() { return \"${digest}\"; }\n}\n")
