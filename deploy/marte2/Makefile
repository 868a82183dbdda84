# Builds the GAMs against a MARTe2 that is already built, into the folder FOLDER.
#
#     make library FOLDER=...    It holds the files of `rtpredict export`.
#     make udp FOLDER=...        It holds rtpredict_layout.h, from `rtpredict layout`.

ifeq ($(and $(MARTe2_DIR),$(FOLDER)),)
$(error Set MARTe2_DIR and FOLDER)
endif

TARGET ?= x86-linux
ARCHITECTURE ?= x86_gcc
CXXFLAGS ?= -O2 -g -Wall -Wextra

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
LAYERS := $(wildcard $(MARTe2_DIR)/Source/Core/*/L[0-9]*)
BUILD = $(CXX) -std=c++98 -shared -fPIC -pthread -fno-strict-aliasing $(CXXFLAGS) \
	-DARCHITECTURE=$(ARCHITECTURE) -DENVIRONMENT=Linux -DUSE_PTHREAD \
	-I"$(FOLDER)" $(addprefix -isystem ,$(LAYERS)) $(HERE)RtpredictGAMs.cpp -x c++ $(HERE)cycle.c -x none
LINK = -L$(MARTe2_DIR)/Build/$(TARGET)/Core -lMARTe2 -lm

.PHONY: library udp
library:
	$(BUILD) -DRTP_LIBRARY "$(FOLDER)/librtpredict.a" $(LINK) -o "$(FOLDER)/RtpredictLibrary.so"
udp:
	$(BUILD) $(LINK) -o "$(FOLDER)/RtpredictUDP.so"
