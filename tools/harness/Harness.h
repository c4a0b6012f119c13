#include "runtime/harness/Harness.h"
