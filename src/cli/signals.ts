export function onStopSignal(handle: (signal: string, isFirst: boolean) => void): void {
  let lastAtMs = -Infinity;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"])
    process.on(signal, () => {
      // Wrappers such as npx forward a signal that this process has already received.
      if (performance.now() - lastAtMs < 200) return;
      const isFirst = lastAtMs === -Infinity;
      lastAtMs = performance.now();
      handle(signal, isFirst);
    });
}

/** Returns a promise with the function that resolves it, like `Promise.withResolvers`, which Node 20 lacks. */
export function latch(): { readonly opened: Promise<void>; open(): void } {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
