import type { MessagePort } from 'node:worker_threads';
import { workerData } from 'piscina';
import { FleetServices } from '../commands/services.ts';
import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { ProviderIndex } from '../fleet/provider-index.ts';
import { createEffort } from '../packing/effort.ts';
import { decodeChunks } from './chunks.ts';
import { loadRegistry } from './plugins.ts';
import { buildProviderIndex, restoreSnapshot } from './snapshot.ts';
import { TASKS, type WorkerRequest, type WorkerResponse } from './tasks.ts';

// The main module of a worker thread.

/** The search gets this share of the time limit even if starting the thread and copying the fleet left less. */
const MIN_SEARCH_SHARE = 0.5;

const registryPromise = loadRegistry(workerData as string[]);
/** Building the provider index takes longer than most tasks. */
let cached: { readonly version: number | null; readonly trees: ProviderIndex } | undefined;

export default async function runTask({
  request,
  startPort,
}: {
  request: WorkerRequest;
  startPort: MessagePort;
}): Promise<WorkerResponse> {
  const { name, input, snapshot, providers, providersVersion: version, timeLimitMs, startedAt, seed } = request;
  const registry = await registryPromise;
  if (version === null || cached?.version !== version)
    cached = { version, trees: buildProviderIndex(decodeChunks(providers)) };
  const { transaction, consumers } = restoreSnapshot(snapshot, cached.trees);
  const services = new FleetServices(transaction.fleet, registry);

  startPort.postMessage(null);
  const elapsedMs = startedAt === null ? 0 : Math.max(0, Date.now() - startedAt);
  const deadline = performance.now() + Math.max(timeLimitMs - elapsedMs, MIN_SEARCH_SHARE * timeLimitMs);
  const effort = createEffort(seed, () => deadline - performance.now());
  const result = catchDomainError(() => TASKS[name]({ transaction, services, consumers, effort }, input as never));
  return result instanceof DomainError
    ? { code: result.code, message: result.message, field: result.field }
    : { result };
}
