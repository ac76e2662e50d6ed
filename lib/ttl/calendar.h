#include "ttl/schedule.h"
