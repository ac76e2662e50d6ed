#include "compare/stored_value.h"
