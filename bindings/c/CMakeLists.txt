# Compiled into libjitney, but with the public headers alone in sight.
add_library(jitney_c_layer OBJECT boundary.cpp custom.cpp dlpack.cpp graphs.cpp handles.cpp op_table.cpp ops.cpp
                                  options.cpp passes.cpp reports.cpp table.cpp tensors.cpp tracing.cpp)
target_include_directories(jitney_c_layer PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(jitney_c_layer PRIVATE fmt::fmt)
set_source_files_properties(boundary.cpp PROPERTIES COMPILE_DEFINITIONS JITNEY_VERSION="${PROJECT_VERSION}")
target_sources(jitney PRIVATE $<TARGET_OBJECTS:jitney_c_layer>)
