// Preloaded into the soak's daemon. The live heap shows a leak long before resident memory does.
process.on("SIGUSR2", () => {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  process.stderr.write(`${JSON.stringify({ event: "heap", bytes: heapUsed + external })}\n`);
});
