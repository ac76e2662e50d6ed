#include "key/template.h"
