#include "bloom/build.h"
