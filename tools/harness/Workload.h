#include "runtime/harness/Workload.h"
