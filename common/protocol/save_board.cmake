reprise_library(save_board SOURCES save_board.cc USES base)
