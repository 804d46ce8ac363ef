import { stringifyDocument } from '@urql/core';
import { createClient } from 'graphql-ws';
import { useSyncExternalStore } from 'react';
import { Notifier } from '../utils/notifier.ts';
import { client, GRAPHQL_PATH, isUnauthenticated } from './client.ts';
import { ChangeCursorDocument, NextChangeDocument } from './generated.ts';
import { getAuthHeaders } from './token.ts';

export interface MonitorState {
  readonly connection: 'connecting' | 'live' | 'disconnected' | 'unauthenticated';
  /** Incremented when the data on the page may be stale. */
  readonly revision: number;
}

const MIN_REFRESH_INTERVAL_MS = 1000;
const PING_INTERVAL_MS = 10_000;
const RESPONSE_TIMEOUT_MS = 10_000;

let state: MonitorState = { connection: 'connecting', revision: 0 };
let isStarted = false;
const notifier = new Notifier();

export function useMonitorState<Key extends keyof MonitorState>(key: Key): MonitorState[Key] {
  return useSyncExternalStore(notifier.subscribe, () => state[key]);
}

function updateState(update: Partial<MonitorState>): void {
  state = { ...state, ...update };
  notifier.notify();
}

/** Makes every mounted query run again. */
export function invalidateQueries(): void {
  updateState({ revision: state.revision + 1 });
}

let pongTimer: ReturnType<typeof setTimeout> | undefined;

const socket = createClient({
  url: `${location.origin.replace(/^http/, 'ws')}${GRAPHQL_PATH}`,
  connectionParams: getAuthHeaders,
  // Keeps the socket open between two subscriptions.
  lazyCloseTimeout: 10 * MIN_REFRESH_INTERVAL_MS,
  // `monitorChanges` retries, from a new cursor.
  retryAttempts: 0,
  keepAlive: PING_INTERVAL_MS,
  connectionAckWaitTimeout: RESPONSE_TIMEOUT_MS,
  on: {
    connected: () => updateState({ connection: 'live' }),
    // A network partition causes no close event, so a missing pong closes the socket.
    ping(isReceived) {
      if (!isReceived) pongTimer = setTimeout(() => socket.terminate(), RESPONSE_TIMEOUT_MS);
    },
    pong: () => clearTimeout(pongTimer),
    closed: () => clearTimeout(pongTimer),
  },
});

/** Resolves at the first change after the cursor `after`, or at an error result. Rejects if the socket closes. */
async function waitForChange(after: string): Promise<void> {
  for await (const _ of socket.iterate({ query: stringifyDocument(NextChangeDocument), variables: { after } })) return;
}

/**
 * Invalidates the queries after each change, until the token is rejected. Each subscription ends at its first event,
 * so a page costs the server one event per interval at any write rate. The cursor is read before the queries run
 * again, so no change is missed.
 */
async function monitorChanges(): Promise<void> {
  while (true) {
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const fetchWithTimeout: typeof fetch = (url, options) => fetch(url, { ...options, signal });
    const { data, error } = await client.query(ChangeCursorDocument, {}, { fetch: fetchWithTimeout });
    if (isUnauthenticated(error)) return updateState({ connection: 'unauthenticated' });
    const interval = new Promise((resolve) => setTimeout(resolve, MIN_REFRESH_INTERVAL_MS));
    try {
      if (!data) throw error;
      invalidateQueries();
      await waitForChange(data.changeCursor);
    } catch {
      updateState({ connection: 'disconnected' });
      socket.terminate();
    }
    await interval;
  }
}

/** Only the first call has an effect. */
export function startMonitor(): void {
  if (!isStarted) void monitorChanges();
  isStarted = true;
}
