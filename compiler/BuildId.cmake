# Writes OUTPUT, which defines compilerBuildId() as a hash of SOURCES and SALT.
set(hashes ${SALT})
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 id ${hashes})
string(SUBSTRING ${id} 0 32 id)
file(WRITE ${OUTPUT} "#include \"compiler/Compiler.h\"
llvm::StringRef scalemm::compilerBuildId() { return \"${id}\"; }
")
