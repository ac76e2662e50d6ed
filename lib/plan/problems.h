#include "plan/document.h"
