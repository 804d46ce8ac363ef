import type { Command } from '../../commands/command.ts';
import { enqueueItems } from '../../commands/enqueue.ts';
import { startMoves } from '../../commands/moves.ts';
import { setPolicy } from '../../commands/policies.ts';
import { updateProvider } from '../../commands/providers.ts';
import { setQueue } from '../../commands/queues.ts';
import { setQuota } from '../../commands/quotas.ts';
import { releaseConsumers } from '../../commands/release.ts';
import { parseBatch, scheduleBatch } from '../../commands/schedule-batch.ts';
import { SYSTEM_ACTOR } from '../../domain/identity.ts';
import { runToCompletion } from '../../lib/time-slicer.ts';
import { getStrategy } from '../../packing/registry.ts';
import type { Registry } from '../../policies/registry.ts';
import type { Store } from '../../store/store.ts';
import { getFixedId, loadDemoFleet, loadNorthZone } from './demo-fleet.ts';

const HOUR_MS = 3_600_000;
const REPLAY_HOURS = 24;
const STEP_HOURS = 2;

/** The store's clock. It starts a day in the past, and is the real time once `loadDemo` has replayed that day. */
export class DemoClock {
  hoursAgo = REPLAY_HOURS;
  readonly now = (): number => Date.now() - this.hoursAgo * HOUR_MS;
}

/** The examples need compute-1 and compute-2 to be idle. */
const IDLE_HOST_IDS = [getFixedId('c', 1), getFixedId('c', 2)];

/** Virtual machines. `counts` has the number of replicas at each step of the replay. */
const REPLICA_SETS = [
  { name: 'orders-db', projectId: 'storefront', vcpus: 16, counts: [3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3] },
  { name: 'frontend', projectId: 'storefront', vcpus: 8, counts: [20, 22, 19, 15, 11, 8, 7, 9, 13, 17, 20, 21, 21] },
  { name: 'etl', projectId: 'analytics', vcpus: 12, counts: [5, 5, 6, 9, 12, 14, 13, 10, 8, 7, 7, 8, 8] },
  { name: 'runner', projectId: 'builds', vcpus: 4, counts: [12, 13, 9, 5, 3, 2, 2, 4, 8, 12, 14, 13, 13] },
];

/** The project of each queue. */
const QUEUE_PROJECTS = { training: 'research', experiments: 'analytics', inference: 'storefront' };

interface GpuJob {
  readonly name: string;
  readonly queue: keyof typeof QUEUE_PROJECTS;
  readonly hoursAgo: number;
  readonly gpuCount: number;
  readonly maxRunHours: number;
  /** More than 1 makes it a gang. */
  readonly nodeCount?: number;
  /** Makes it a reservation. */
  readonly startsInHours?: number;
}

/** The first five fill the 32 A100s. The gang then waits for `pretrain`, and `ranker` pre-empts a sweep. */
const GPU_JOBS: readonly GpuJob[] = [
  { name: 'pretrain', queue: 'training', hoursAgo: 20, gpuCount: 8, nodeCount: 2, maxRunHours: 24 },
  { name: 'search', queue: 'inference', hoursAgo: 16, gpuCount: 4, maxRunHours: 22 },
  { name: 'sweep-a', queue: 'experiments', hoursAgo: 12, gpuCount: 4, maxRunHours: 20 },
  { name: 'sweep-b', queue: 'experiments', hoursAgo: 8, gpuCount: 4, maxRunHours: 18 },
  { name: 'sweep-c', queue: 'experiments', hoursAgo: 6, gpuCount: 4, maxRunHours: 12 },
  { name: 'finetune', queue: 'training', hoursAgo: 4, gpuCount: 8, nodeCount: 2, maxRunHours: 5 },
  { name: 'benchmark', queue: 'training', hoursAgo: 2, gpuCount: 8, maxRunHours: 3, startsInHours: 12 },
  { name: 'ranker', queue: 'inference', hoursAgo: 0, gpuCount: 4, maxRunHours: 8 },
];

function buildConfiguration(registry: Registry): Command<unknown>[] {
  const storefrontPolicy = { name: 'storefront', scope: { projectId: 'storefront' }, weighers: [{ name: 'spread' }] };
  const storefrontLimits = [
    { resourceClass: 'VCPU', amount: 400 },
    { resourceClass: 'PGPU', amount: 12 },
  ];
  const avoidDevices = { name: 'avoid-devices', weight: 10 };
  return [
    setPolicy(storefrontPolicy, registry),
    setPolicy(
      {
        ...storefrontPolicy,
        filters: [{ name: 'max-consumers', options: { max: 12 } }],
        weighers: [avoidDevices, { name: 'spread' }],
      },
      registry,
    ),
    setPolicy(
      { name: 'analytics', scope: { projectId: 'analytics' }, weighers: [avoidDevices, { name: 'stack' }] },
      registry,
    ),
    setQuota({ projectId: 'storefront', maximum: { consumers: 50, resources: storefrontLimits } }),
    setQueue({ name: 'training', projectId: QUEUE_PROJECTS.training, weight: 2 }),
    setQueue({ name: 'experiments', projectId: QUEUE_PROJECTS.experiments, gracePeriodSeconds: 3600 }),
    setQueue({
      name: 'inference',
      projectId: QUEUE_PROJECTS.inference,
      minimum: { resources: [{ resourceClass: 'PGPU', amount: 8 }] },
    }),
  ];
}

function scaleReplicaSet(
  { name, projectId, vcpus, counts }: (typeof REPLICA_SETS)[number],
  step: number,
  registry: Registry,
): Command<unknown>[] {
  const [previousCount = 0, count = 0] = [counts[step - 1], counts[step]];
  const ids = Array.from(
    { length: Math.abs(count - previousCount) },
    (_, index) => `${name}-${Math.min(count, previousCount) + index + 1}`,
  );
  if (count === previousCount) return [];
  if (count < previousCount) return [releaseConsumers({ consumerIds: ids })];
  const items = ids.map((id) => ({
    consumer: { id, projectId, userId: `${name}-deployer`, type: 'INSTANCE', labels: [{ key: 'app', value: name }] },
    request: { query: `resources=VCPU:${vcpus},MEMORY_MB:${vcpus * 3072},DISK_GB:${vcpus * 10},SRIOV_NET_VF:1` },
    hints: { avoidHosts: IDLE_HOST_IDS },
  }));
  return [scheduleBatch(runToCompletion(parseBatch({ items })), getStrategy(registry, 'weigh'))];
}

function enqueueGpuJob(job: GpuJob): Command<unknown> {
  const { name, queue, gpuCount, nodeCount = 1, maxRunHours, startsInHours } = job;
  const cpuResources = [
    { resourceClass: 'VCPU', amount: 16 },
    { resourceClass: 'MEMORY_MB', amount: 65_536 },
  ];
  const groups = [
    { name: 'cpu', count: gpuCount / 4, resources: cpuResources },
    {
      name: 'gpus',
      count: gpuCount,
      resources: [{ resourceClass: 'PGPU', amount: 1 }],
      traits: { required: ['CUSTOM_GPU_A100'] },
    },
  ];
  const items = Array.from({ length: nodeCount }, (_, index) => ({
    queue,
    gang: nodeCount > 1 ? name : null,
    consumer: {
      id: nodeCount > 1 ? `${name}-${index + 1}` : name,
      projectId: QUEUE_PROJECTS[queue],
      userId: `${queue}-launcher`,
      preemptible: queue === 'experiments',
    },
    request: { groups, isolate: [['cpu']] },
    maxRunSeconds: maxRunHours * 3600,
    startAt: startsInHours === undefined ? null : Date.now() + startsInHours * HOUR_MS,
  }));
  return enqueueItems({ items }, { mayCreateQueues: false });
}

/** Loads the fleet of `--demo`, and replays a day of work on it, so that there is usage history. */
export async function loadDemo(store: Store, registry: Registry, clock: DemoClock): Promise<void> {
  // Concurrent commands could be reordered, and the placements would then differ between runs.
  async function executeAll(commands: readonly Command<unknown>[]): Promise<void> {
    for (const command of commands) await store.execute(command, { actor: SYSTEM_ACTOR });
  }
  await loadDemoFleet(store);
  await loadNorthZone(store);
  await executeAll(buildConfiguration(registry));
  for (let step = 0; step <= REPLAY_HOURS / STEP_HOURS; step++) {
    clock.hoursAgo = REPLAY_HOURS - step * STEP_HOURS;
    await executeAll([
      ...REPLICA_SETS.flatMap((replicaSet) => scaleReplicaSet(replicaSet, step, registry)),
      ...GPU_JOBS.filter(({ hoursAgo }) => hoursAgo === clock.hoursAgo).map(enqueueGpuJob),
    ]);
  }
  await executeAll([
    updateProvider({ id: getFixedId('c', 12), cordonReason: 'Firmware update' }),
    startMoves({ moves: [{ consumerId: 'runner-1' }] }),
  ]);
}
