#include "key/patterns.h"
