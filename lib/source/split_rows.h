#include "source/ranges.h"
