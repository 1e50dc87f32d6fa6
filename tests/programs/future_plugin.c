/* A plug-in that was built for a later interface. Nothing but its version may be asked. */
#include <stdlib.h>

const char* jitney_plugin_interface(void) { return "version 999 with libstdc++"; }
const void* jitney_plugin_backend(void) { abort(); }
