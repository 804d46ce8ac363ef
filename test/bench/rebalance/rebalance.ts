import assert from 'node:assert/strict';
import { range, sum } from '../../../src/lib/numbers.ts';
import type { Postgres } from '../../support/processes.ts';
import { BenchServer, buildConsumer } from '../berth.ts';
import { formatFigure, measureSeconds, startTable } from '../measure.ts';
import { countWholeHostsByGreedy, createGpuWorkload, GREEDY_ORDERS, simulateChurn } from './gpu-fleet.ts';
import { computeWholeHostBound } from './whole-host-bound.ts';
import { createSkewedWorkload, readNumaWorkload, readPackingWorkloads, type Workload } from './workloads.ts';

const CONSUMERS_PER_CALL = 10_000;
const UNLIMITED_MOVES = 10_000;
/** The default. */
const TIME_LIMIT_MS = 1000;
/** The goal allows 2 s for the whole call. */
const GOAL_TIME_LIMIT_MS = 1800;

const PLAN = `query ($objective: RebalanceObjectiveInput!, $maxMoves: Int, $timeLimitMs: Int) {
  planRebalance(objective: $objective, maxMoves: $maxMoves, timeLimitMs: $timeLimitMs) {
    stages { consumerId candidate { token } } objectiveBefore objectiveAfter
  }
}`;
const FINISH =
  'mutation ($consumerIds: [ID!]!) { finishMoves(input: { consumerIds: $consumerIds }) { errors { code } } }';

interface Result {
  before: number;
  after: number;
  moves: number;
  seconds: number;
}

/** A server whose fleet is replaced by one workload after another. */
class Runner implements AsyncDisposable {
  readonly #berth: BenchServer;
  #loaded: Workload | undefined;

  private constructor(berth: BenchServer) {
    this.#berth = berth;
  }

  static async start(postgres: Postgres): Promise<Runner> {
    return new Runner(await BenchServer.start(['--database-url', await postgres.createDatabase()]));
  }

  async load(workload: Workload): Promise<void> {
    const { client } = this.#berth;
    const consumerIds = range(this.#loaded?.consumers.length ?? 0).map((index) => `c${index}`);
    if (consumerIds.length > 0) await client.mutateOrThrow('release', { consumerIds });
    const unusedTrees = this.#loaded?.trees.slice(workload.trees.length).map((tree) => ({ ...tree, inventories: [] }));
    await this.#berth.load({ trees: [...workload.trees, ...(unusedTrees ?? [])], consumers: [] });
    this.#loaded = workload;

    const claims = workload.consumers.map(({ allocations, movable }, index) => ({
      consumer: { ...buildConsumer(`c${index}`), movable },
      allocations,
    }));
    while (claims.length > 0) await client.mutateOrThrow('claim', { claims: claims.splice(0, CONSUMERS_PER_CALL) });
    // Scheduling a consumer again stores the request, and keeps its providers.
    for (const [index, { request }] of workload.consumers.entries()) {
      if (request)
        await client.mutateOrThrow('schedule', { consumer: { ...buildConsumer(`c${index}`), generation: 1 }, request });
    }
  }

  /** Plans, executes every stage, and checks that the fleet then has the value that the plan reported. */
  async rebalance(maxMoves: number, timeLimitMs = TIME_LIMIT_MS, objective = this.#loaded!.objective): Promise<Result> {
    const { client } = this.#berth;
    const requestPlan = async (limits: object) =>
      (await client.queryData(PLAN, { objective, ...limits })).planRebalance;
    let plan: any;
    const seconds = await measureSeconds(async () => {
      plan = await requestPlan({ maxMoves, timeLimitMs });
    });
    for (const stage of plan.stages) {
      const moves = stage.map(({ consumerId, candidate }: any) => ({ consumerId, candidate: candidate.token }));
      await client.mutateOrThrow('startMoves', { moves });
      const { finishMoves } = await client.queryData(FINISH, {
        consumerIds: moves.map(({ consumerId }: any) => consumerId),
      });
      assert.deepEqual(finishMoves.errors, []);
    }
    assert.equal((await requestPlan({ maxMoves: 0, timeLimitMs: 0 })).objectiveBefore, plan.objectiveAfter);
    assert.ok(plan.stages.flat().length <= maxMoves);
    return { before: plan.objectiveBefore, after: plan.objectiveAfter, moves: plan.stages.flat().length, seconds };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#berth.stop();
  }
}

type AddRow = (
  input: string,
  result: Result,
  baseline: string,
  bound: string,
  format?: (value: number) => string,
) => void;

const formatPercent = (fraction: number) => `${(100 * fraction).toFixed(1)}%`;

async function benchNuma(runner: Runner, addRow: AddRow): Promise<void> {
  await runner.load(readNumaWorkload());
  const input = `\`defragmentFor\` 16 cores: ByteDance, 50 moves, ${GOAL_TIME_LIMIT_MS} ms`;
  addRow(input, await runner.rebalance(50, GOAL_TIME_LIMIT_MS), '54', '70');
}

async function benchPacking(runner: Runner, addRow: AddRow): Promise<void> {
  const workloads = readPackingWorkloads();
  const results: Result[] = [];
  for (const workload of workloads) {
    await runner.load(workload);
    results.push(await runner.rebalance(UNLIMITED_MOVES));
  }
  const sumField = (field: keyof Result) => sum(results.map((result) => result[field]));
  const seconds = Math.max(...results.map((result) => result.seconds));
  const total = { before: sumField('before'), after: sumField('after'), moves: sumField('moves'), seconds };
  addRow(
    `\`consolidate\`: ${workloads.length} instances, in total`,
    total,
    '3205',
    String(sum(workloads.map(({ optimum }) => optimum))),
  );
}

async function benchGpus(runner: Runner, addRow: AddRow): Promise<void> {
  for (const departingPercent of [5, 25, 50]) {
    const nodes = simulateChurn(departingPercent / 100, 1);
    for (const maxMoves of [10, 50, 200]) {
      await runner.load(createGpuWorkload(nodes));
      const baselines = Object.values(GREEDY_ORDERS).map((getKey) => countWholeHostsByGreedy(nodes, maxMoves, getKey));
      const input = `\`defragmentFor\` 8 GPUs: Alibaba, ${departingPercent}% departed, ${maxMoves} moves`;
      addRow(
        input,
        await runner.rebalance(maxMoves),
        baselines.join(', '),
        String(computeWholeHostBound(nodes, maxMoves)),
      );
    }
  }
}

async function benchBalance(runner: Runner, addRow: AddRow): Promise<void> {
  for (const [hostCount, minLevel, timeLimitMs] of [
    [50, 0.1, 1000],
    [100, 0.1, 1000],
    [100, 0.7, 1000],
    [300, 0.1, 2000],
    [1000, 0.1, 5000],
  ] as const) {
    const workload = createSkewedWorkload(hostCount, 100 + hostCount, minLevel);
    await runner.load(workload);
    const input = `\`balanceClasses\`: ${formatFigure(hostCount)} hosts, ${100 * minLevel} to 100% full, ${timeLimitMs} ms`;
    addRow(
      input,
      await runner.rebalance(UNLIMITED_MOVES, timeLimitMs),
      '',
      formatPercent(workload.lowerBound),
      formatPercent,
    );
  }
}

async function benchLargeFleet(runner: Runner, addRow: AddRow): Promise<void> {
  const workload = createSkewedWorkload(10_000, 1, 0.4);
  await runner.load(workload);
  const objectives = [
    workload.objective,
    { defragmentFor: { query: 'resources=VCPU:48,MEMORY_MB:196608' } },
    { consolidate: true },
  ];
  for (const objective of objectives) {
    const input = `\`${Object.keys(objective)[0]}\`: 10,000 hosts, 200 moves, ${TIME_LIMIT_MS} ms`;
    addRow(
      input,
      await runner.rebalance(200, TIME_LIMIT_MS, objective),
      '',
      '',
      'balanceClasses' in objective ? formatPercent : String,
    );
  }
}

export const WORKLOADS = [benchNuma, benchPacking, benchGpus, benchBalance, benchLargeFleet];

/** Each workload has a new server, so its first plan also starts the worker thread. */
export async function benchRebalance(postgres: Postgres, workloads = WORKLOADS): Promise<void> {
  const row = startTable('Rebalancing', [
    'Objective and input',
    'Before',
    'After',
    'Baseline',
    'Bound',
    'Moves',
    'Slowest call',
  ]);
  const addRow: AddRow = (input, { before, after, moves, seconds }, baseline, bound, format = String) =>
    row(input, format(before), format(after), baseline, bound, String(moves), formatFigure(seconds, ' s'));
  for (const bench of workloads) {
    await using runner = await Runner.start(postgres);
    await bench(runner, addRow);
  }
}
