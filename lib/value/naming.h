#include "value/rule.h"
