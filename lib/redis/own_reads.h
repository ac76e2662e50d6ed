#include "redis/observe.h"
