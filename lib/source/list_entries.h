#include "source/list.h"
