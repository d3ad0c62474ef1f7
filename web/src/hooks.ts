// React hooks that several views share.
import { createContext, useContext, useEffect, useState } from "react";
import { useSearchParams } from "wouter";
import type { Api } from "./api/types.js";

export const SessionContext = createContext<Api["Session"] | undefined>(undefined);
export const useMayWrite = (): boolean => useContext(SessionContext)?.role === "operator";

/** Keeps state in a query parameter. It replaces the history entry, so that Back leaves the view. */
export function useParam(name: string): [string, (value: string) => void] {
  const [, setParams] = useSearchParams();
  // The router's copy is decoded twice, which would change a partition key that contains `%`.
  const params = (): URLSearchParams => new URLSearchParams(window.location.search);
  const set = (value: string): void =>
    setParams(
      () => {
        const next = params();
        if (value === "") next.delete(name);
        else next.set(name, value);
        return next;
      },
      { replace: true },
    );
  return [params().get(name) ?? "", set];
}

export function useNow(everyMs: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = window.setInterval(() => setTick((tick) => tick + 1), everyMs);
    return () => window.clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

/** Returns a value once it has stopped changing for `ms`. */
export function useDebounced<Value>(value: Value, ms = 200): Value {
  const [debounced, setDebounced] = useState(value);
  useEffect(() => {
    const timer = window.setTimeout(() => setDebounced(value), ms);
    return () => window.clearTimeout(timer);
  }, [value, ms]);
  return debounced;
}

export interface Viewport {
  readonly left: number;
  readonly top: number;
  readonly width: number;
  readonly height: number;
}

/** Returns the visible part of a scrolling element. The position moves in steps, to save renders. */
export function useViewport(element: HTMLElement | null, step = 1): Viewport {
  const [viewport, setViewport] = useState({ left: 0, top: 0, width: 0, height: 0 });
  useEffect(() => {
    if (!element) return;
    const measure = (): void => {
      const [left, top] = [Math.floor(element.scrollLeft / step) * step, Math.floor(element.scrollTop / step) * step];
      const next = { left, top, width: element.clientWidth, height: element.clientHeight };
      setViewport((last) => (JSON.stringify(last) === JSON.stringify(next) ? last : next));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener("scroll", measure, { passive: true });
    return () => {
      observer.disconnect();
      element.removeEventListener("scroll", measure);
    };
  }, [element, step]);
  return viewport;
}
