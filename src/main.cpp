#include "cli/command_line.h"

int main(int argc, char** argv) { return giveway::cli::run(argc, argv); }
