#include "source/keyed.h"
