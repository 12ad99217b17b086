# The benchmarks. Each C file here with a main() is one program; the Python scripts run the peers.
BENCH_SHARED := bench/measure.c bench/program.c cli/report/chart.c

$(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(call objects,$(BENCH_SHARED)) $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

.PHONY: bench bench-gemm bench-reversible
bench: $(BUILD)/bench/step $(BUILD)/bench/observers ## time the named workloads; ONLY=nano picks some
	@$(BUILD)/bench/step $(ONLY)
	@rm -rf $(BUILD)/bench/logs && $(BUILD)/bench/observers $(BUILD)/bench/logs

bench-gemm: $(BUILD)/bench/gemm ## our products against OpenBLAS's
	@$<

bench-reversible: $(BUILD)/bench/reversible ## plain against reversible; DATA=file adds losses, FULL=1 more sizes
	@$< $(BUILD)/bench/results $(if $(FULL),--full) $(if $(DATA),"$(DATA)")

.PHONY: bench-recall
$(BUILD)/bench/recall: $(call objects,bench/facts.c $(addprefix cli/,train/flags.c args.c values.c output.c))
bench-recall: $(BUILD)/bench/recall ## recall against length, by kind of attention; DATA=file, ONLY='passkey gated'
	@rm -rf $(BUILD)/bench/results/scratch
	@$< $(BUILD)/bench/results bench/recall.flags "$(or $(DATA),$(error give a text, with DATA=file))" $(ONLY)
	@rm -rf $(BUILD)/bench/results/scratch

.PHONY: bench-peers bench-inference
bench-peers: $(BUILD)/bench/gemm $(BUILD)/bench/step $(BUILD)/bench/limit ## training steps beside PyTorch's; PYTHON=... has it
	@$(PYTHON) -B bench/peers.py $(BUILD) $(ONLY)

bench-inference: $(BUILD)/bench/inference $(BUILD)/bench/gemm ## decoding with GPT-2 beside transformers; DATA=file
	@$(PYTHON) -B bench/inference.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))"

.PHONY: bench-bf16
bench-bf16: $(BUILD)/sennit $(BUILD)/bench/step ## training in bf16 beside float32 and PyTorch's autocast; DATA=file
	@$(PYTHON) -B bench/precision.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))" $(ONLY)

.PHONY: bench-tokenizers
bench-tokenizers: $(BUILD)/bench/encode ## encoding beside the tokenizers library; DATA=file, ONLY='a/tokenizer.json ...'
	@$(PYTHON) -B bench/encode.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))" $(ONLY)

.PHONY: bench-vocab
bench-vocab: $(BUILD)/sennit ## learning a BPE beside the tokenizers library; DATA=file
	@$(PYTHON) -B bench/vocab.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))"

.PHONY: bench-layers
bench-layers: $(BUILD)/bench/layers ## an LSTM, a GRU and convolutions beside PyTorch's; ONLY=lstm picks some
	@$(PYTHON) -B bench/layers.py $(BUILD) $(ONLY)

.PHONY: bench-ranks
bench-ranks: $(BUILD)/sennit ## two MPI ranks against one process
	@$(PYTHON) -B bench/ranks.py $(BUILD)

.PHONY: bench-chat bench-lora
bench-chat: $(BUILD)/sennit $(BUILD)/bench/gemm ## LoRA on chats that share a system message, beside PEFT's
	@$(PYTHON) -B bench/chat.py $(BUILD)

bench-lora: $(BUILD)/sennit $(BUILD)/bench/gemm ## a LoRA step of GPT-2 beside PEFT's
	@$(PYTHON) -B bench/lora.py $(BUILD)

.PHONY: bench-qlora bench-decode
bench-qlora: $(BUILD)/sennit ## LoRA on a model of 1B parameters, over Q4_0 and over float32
	@$(PYTHON) -B bench/qlora.py $(BUILD)

bench-decode: $(BUILD)/sennit $(BUILD)/bench/decode ## decoding in each format beside llama.cpp; DATA=file, LLAMA_BENCH=program
	@$(PYTHON) -B bench/decode.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))"

.PHONY: bench-classify
bench-classify: $(BUILD)/sennit $(BUILD)/bench/gemm ## tuning and embedding with MiniLM beside transformers; DATA=file
	@$(PYTHON) -B bench/classify.py $(BUILD) "$(or $(DATA),$(error give a text, with DATA=file))"

.PHONY: bench-forecast
bench-forecast: $(BUILD)/sennit ## what --dry-run forecasts, beside what the runs take
	@$(PYTHON) -B bench/forecast.py $(BUILD)

.PHONY: speedrun
speedrun: $(BUILD)/sennit ## the time to a validation loss of 1.88 on tiny Shakespeare, DATA=file
	@$(PYTHON) -B bench/speedrun.py $(BUILD) "$(or $(DATA),$(error give the text, with DATA=file))"

.PHONY: bench-scale
bench-scale: $(BUILD)/bench/scale ## time and memory at ten times the size, and with too many threads
	@rm -rf $(BUILD)/bench/scratch && mkdir $(BUILD)/bench/scratch && $< $(BUILD)/bench/scratch
	@rm -rf $(BUILD)/bench/scratch
