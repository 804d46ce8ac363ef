import { useSyncExternalStore } from 'react';
import { Notifier } from './notifier.ts';

const clock = new Notifier();
setInterval(clock.notify, 1000);

/** Returns the current time, rounded down to `resolutionMs`, and renders the component again when that changes. */
export function useNow(resolutionMs = 1000): number {
  return useSyncExternalStore(clock.subscribe, () => Math.floor(Date.now() / resolutionMs) * resolutionMs);
}
