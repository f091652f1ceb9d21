# The recording of a real OpenJ9 that its replay tests walk.

J9_TESTS := tests/runtime/openj9
J9_RECORDED_SAMPLES ?= 32

$(addprefix $(BUILD)/$(J9_TESTS)/,replay_test walker_damage_test): \
	$(BUILD)/sanitized/$(J9_TESTS)/recording.o

$(BUILD)/$(J9_TESTS)/record: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(J9_TESTS)/record.c \
		$(J9_TESTS)/recording.c $(CORE_TEST_SUPPORT)) $(BUILD)/sanitized/libcore.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SANITIZE) -Wl,--wrap=j9_walk_java -o $@ $^ $(LDLIBS) -lcmocka

$(BUILD)/workloads/librecorded.so: tests/workloads/jni/recorded.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) $(JNI_FLAGS) -shared -fPIC -o $@ $<

.PHONY: openj9-recording
openj9-recording: $(BUILD)/$(J9_TESTS)/record $(BUILD)/workloads/Recorded.class \
		$(BUILD)/workloads/librecorded.so
	@test -x '$(OPENJ9_HOME)/bin/java' || { echo "Set OPENJ9_HOME to an OpenJ9 JDK." >&2; exit 1; }
	$< '$(OPENJ9_HOME)/bin/java' $(BUILD)/workloads $(J9_RECORDED_SAMPLES) >$(BUILD)/recording.txt
	mv $(BUILD)/recording.txt $(J9_TESTS)/recording.txt
