FORMATS := $(wildcard formats/*/*.c)
