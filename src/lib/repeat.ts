import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `work` after each `intervalMs`, never concurrently, until `signal` aborts. The timer is unreferenced. */
export async function repeatUntil(signal: AbortSignal, intervalMs: number, work: () => Promise<void>): Promise<void> {
  while (await sleep(intervalMs, true, { signal, ref: false }).catch(() => false)) await work();
}
