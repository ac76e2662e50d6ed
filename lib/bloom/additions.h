#include "bloom/filter.h"
