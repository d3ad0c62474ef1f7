export function tryOr<T, Fallback = T>(action: () => T, fallback: Fallback): T | Fallback {
  try {
    return action();
  } catch {
    return fallback;
  }
}
