import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { SeededRandom } from '../search/random.ts';
import { type Attempt, type ClientOutcome, GROUP, HOSTS, QUEUE, QUOTA, TIMED_QUEUE } from './model.ts';

const CLIENTS = 12;
const REQUEST_TIMEOUT_MS = 3000;

/** Returns the GraphQL response, or undefined if none arrived. */
export async function sendGraphql(url: string, query: string, variables?: object, timeoutMs = 30_000): Promise<any> {
  return fetch(`${url}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ query, variables }),
    signal: AbortSignal.timeout(timeoutMs),
  })
    .then((response) => response.json())
    .catch(() => undefined);
}

export const buildVcpu = (amount: number) => [{ resourceClass: 'VCPU', amount }];

const SELECTIONS = {
  claim: 'consumers { allocations { provider { id generation } } }',
  schedule: '',
  enqueue: '',
  release: 'releasedIds',
  startMoves: '',
  finishMoves: '',
  abortMoves: '',
};
type Mutation = keyof typeof SELECTIONS;

/** Clients that claim, schedule, move, enqueue and release through any server, and record the responses. */
export class Workload {
  readonly history: Attempt[] = [];
  readonly counts: Record<string, number> = {};
  readonly #clients: Promise<void>[];
  #isStopping = false;
  #failure: unknown;
  readonly #urls: readonly string[];

  constructor(urls: readonly string[], seed: number) {
    this.#urls = urls;
    this.#clients = Array.from({ length: CLIENTS }, (_, index) =>
      this.#runClient(`c${index}`, new SeededRandom(seed * 1000 + index)).catch((error) => {
        this.#failure ??= error;
      }),
    );
  }

  count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  /** Waits until more writes have been acknowledged. */
  async waitForWrites(writes = 30): Promise<void> {
    const target = (this.counts.acknowledged ?? 0) + writes;
    for (const deadline = Date.now() + 90_000; (this.counts.acknowledged ?? 0) < target; await sleep(20)) {
      if (this.#failure) throw this.#failure;
      assert(Date.now() < deadline, `no write was acknowledged in time: ${JSON.stringify(this.counts)}`);
    }
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    await Promise.all(this.#clients);
    if (this.#failure) throw this.#failure;
  }

  async #runClient(name: string, random: SeededRandom): Promise<void> {
    const liveIds: string[] = [];
    for (let step = 0; !this.#isStopping; step++) {
      const id = `${name}-${step}`;
      if (await this.#createConsumer(random, id)) liveIds.push(id);
      if (liveIds.length === 0 || (liveIds.length < 4 && random.nextBoolean(30))) continue;
      const oldest = liveIds.shift()!;
      if (!(await this.#release(random, oldest)) && this.#enqueued.has(oldest)) liveIds.push(oldest);
    }
    // A reservation that came due later would change the state while it is being verified.
    for (const id of liveIds) if (this.#reserved.has(id)) await this.#release(random, id);
  }

  /** Retries until it succeeds, so that the fleet does not fill up. Returns false if `id` held nothing, or still waited. */
  async #release(random: SeededRandom, id: string): Promise<boolean> {
    const { outcome, payload } = await this.#send(random, 'release', { consumerIds: [id] }, true);
    assert.equal(outcome, 'yes');
    if (payload.releasedIds.length > 0) this.history.push({ effect: `release ${id}`, outcome });
    return payload.releasedIds.length > 0;
  }

  readonly #enqueued = new Set<string>();
  readonly #reserved = new Set<string>();

  /** Returns whether the consumer may exist. */
  async #createConsumer(random: SeededRandom, id: string): Promise<boolean> {
    const projectId = random.pick(['free', QUOTA.projectId, GROUP.projectId]);
    const consumer = { id, projectId, userId: 'user' };
    const serverGroup = projectId === GROUP.projectId ? GROUP.name : null;
    const request = { groups: [{ resources: buildVcpu(random.nextInt(1, 3)) }] };
    const buildClaimInput = (generation?: number) => {
      const allocations = [{ providerId: random.pick(HOSTS), resources: buildVcpu(random.nextInt(1, 4)) }];
      return { claims: [{ consumer: { ...consumer, generation }, allocations, serverGroup }] };
    };
    const attempt = async (
      effect: string,
      mutation: Mutation,
      input: object,
      hasIdempotencyKey = random.nextBoolean(60),
    ) => {
      const { outcome } = await this.#send(random, mutation, input, hasIdempotencyKey);
      this.history.push({ effect: `${effect} ${id}`, outcome });
      return outcome;
    };

    if (random.nextBoolean(10)) {
      const item = { queue: QUEUE.name, consumer: { ...consumer, projectId: QUEUE.projectId }, request };
      assert.equal(await attempt('enqueue', 'enqueue', { items: [item] }, true), 'yes');
      return Boolean(this.#enqueued.add(id));
    }
    if (random.nextBoolean(30)) {
      const startAt = random.nextBoolean(30) ? new Date(Date.now() + random.nextInt(0, 1500)).toISOString() : null;
      const item = {
        queue: TIMED_QUEUE,
        consumer: { ...consumer, projectId: QUEUE.projectId, preemptible: random.nextBoolean(70) },
        request: { groups: [{ resources: buildVcpu(random.nextInt(1, 6)) }] },
        priority: random.nextInt(0, 2),
        maxRunSeconds: random.pick([1, 1, 30]),
        startAt,
      };
      if (startAt) this.#reserved.add(id);
      return (await attempt('enqueue', 'enqueue', { items: [item] }, true)) !== 'no';
    }
    const outcome = await (random.nextBoolean(30)
      ? attempt('create', 'schedule', { consumer, request, hints: { serverGroup } })
      : attempt('create', 'claim', buildClaimInput()));
    if (outcome !== 'yes') return outcome === 'unknown';
    if (random.nextBoolean(25)) await attempt('replace', 'claim', buildClaimInput(1));
    else if (random.nextBoolean(40)) {
      const moves = [{ consumerId: id, request: random.nextBoolean(50) ? request : null }];
      // Some moves stay in progress until their consumer is released.
      if ((await attempt('startMoves', 'startMoves', { moves })) === 'yes' && random.nextBoolean(70)) {
        const mutation = random.pick(['finishMoves', 'abortMoves'] as const);
        assert.equal(await attempt(mutation, mutation, { consumerIds: [id] }, true), 'yes');
        this.count(mutation);
      }
    }
    return true;
  }

  /** With an idempotency key it retries until a server responds. Without one it tries once. */
  async #send(
    random: SeededRandom,
    name: Mutation,
    fields: object,
    hasIdempotencyKey: boolean,
  ): Promise<{ outcome: ClientOutcome; payload?: any }> {
    const type = /^(finish|abort)Moves$/.test(name)
      ? 'MoveIdsInput!'
      : `${name[0]!.toUpperCase()}${name.slice(1)}Input!`;
    const query = `mutation($input: ${type}) { payload: ${name}(input: $input) { errors { code } ${SELECTIONS[name]} } }`;
    const input = hasIdempotencyKey ? { ...fields, idempotencyKey: crypto.randomUUID() } : fields;
    for (let isInDoubt = false; ; await sleep(50)) {
      const url = random.pick(this.#urls);
      const reply = await sendGraphql(url, query, { input }, REQUEST_TIMEOUT_MS);
      const payload = reply?.data?.payload;
      const code =
        reply?.errors?.[0].extensions.code ?? payload?.errors[0]?.code ?? (reply ? 'acknowledged' : 'no reply');
      this.count(code);
      if (code === 'acknowledged') {
        await this.#checkReadAfterWrite(random.pick(this.#urls), payload);
        return { outcome: 'yes', payload };
      }
      if (payload) {
        assert.match(
          code,
          /^(CAPACITY_EXCEEDED|QUOTA_EXCEEDED|POLICY_VIOLATION|NO_VALID_HOST)$/,
          JSON.stringify(input),
        );
        // A refusal is not stored, and an earlier attempt may still commit, as on a server that resumes.
        return { outcome: isInDoubt ? 'unknown' : 'no' };
      }
      assert.match(code, /^(UNAVAILABLE|OUTCOME_UNKNOWN|no reply)$/, JSON.stringify(reply));
      isInDoubt ||= code !== 'UNAVAILABLE';
      if (!hasIdempotencyKey) return sleep(50, { outcome: isInDoubt ? 'unknown' : 'no' });
    }
  }

  /** The next read, on any server, must see an acknowledged claim. */
  async #checkReadAfterWrite(url: string, payload: any): Promise<void> {
    const written = payload.consumers?.[0].allocations[0].provider;
    if (!written) return;
    const query = 'query($id: ID) { resourceProvider(id: $id) { generation } }';
    const seen = (await sendGraphql(url, query, { id: written.id }, REQUEST_TIMEOUT_MS))?.data?.resourceProvider;
    if (!seen) return;
    assert(seen.generation >= written.generation, `${url} returned a stale read`);
    this.count('reads after writes');
  }
}
