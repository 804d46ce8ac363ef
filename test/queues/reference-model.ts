import assert from 'node:assert/strict';
import type { Change } from '../../src/domain/change.ts';
import type { QueueRecord, SetAside } from '../../src/domain/queue.ts';
import { getProviderId } from '../support/fleet.ts';
import type { HostSpec, Job } from './harness.ts';

const CLASSES = ['cpu', 'memory'] as const;
type Class = (typeof CLASSES)[number];
const SLACK = 1e-6;

function sum<T>(values: readonly T[], of: (value: T) => number): number {
  return values.reduce((total, value) => total + of(value), 0);
}

/**
 * A naive model of the guarantees in docs/queues.md. It checks the commits grant by grant against its own state.
 * Minimums and maxima are in consumers.
 */
export class ReferenceModel {
  /** How often each rule had something to decide, to show that a run tested it. */
  readonly seen = { minimum: 0, share: 0, turn: 0, overdue: 0, scarce: 0, spread: 0, setAside: 0, gang: 0 };
  /** In order of arrival. */
  readonly waiting = new Map<string, Job>();
  readonly running = new Map<string, { job: Job; host: HostSpec }>();
  readonly #hosts = new Map<string, HostSpec>();
  readonly #queues = new Map<string, QueueRecord>();
  /** By job id. Provisional set-asides are omitted, because they bind no queue. */
  readonly #setAsides = new Map<string, SetAside>();
  readonly #jobs = new Map<string, Job>();
  readonly #lastServed = new Map<string, number>();
  /** Grants to others since a queue was last served or became due, while its head fitted. */
  readonly #passedOver = new Map<string, number>();
  #grants = 0;

  setHosts(hosts: readonly HostSpec[]): void {
    for (const host of hosts)
      this.#hosts.set(getProviderId(host.name), Object.assign(this.#hosts.get(getProviderId(host.name)) ?? {}, host));
  }

  expect(jobs: readonly Job[]): void {
    for (const job of jobs) this.#jobs.set(job.id, job);
  }

  follow(changes: readonly Change[]): void {
    const getJob = (id: string) => this.#jobs.get(id.split('/')[0]!)!;
    const grantedIds = new Set(changes.flatMap(({ kind, after }) => (kind === 'consumer' && after?.id) || []));
    let gathering: [string, HostSpec][] = [];
    for (const { kind, before, after } of changes) {
      if (kind === 'queue' && after) this.#queues.set(after.name, after);
      if (kind === 'queueItem' && after?.id.endsWith('/0')) {
        if (after.setAside?.seniority) this.#setAsides.set(getJob(after.id).id, after.setAside);
        else this.#setAsides.delete(getJob(after.id).id);
      }
      if (kind === 'queueItem' && after) this.waiting.set(getJob(after.id).id, getJob(after.id));
      if (kind === 'queueItem' && !after && !grantedIds.has(before!.id)) this.waiting.delete(getJob(before!.id).id);
      if (kind === 'consumer' && !after) this.running.delete(before!.id);
      if (kind !== 'consumer' || !after) continue;
      const job = getJob(after.id);
      if (gathering.push([after.id, this.#hosts.get(after.anchorIds[0]!)!]) < job.size) continue;
      assert(
        gathering.every(([id]) => getJob(id) === job),
        'a gang is granted in one piece',
      );
      this.#grant(job, gathering);
      gathering = [];
    }
    for (const id of this.#setAsides.keys()) if (!this.waiting.has(id)) this.#setAsides.delete(id);
    assert.equal(gathering.length, 0, 'a gang is granted whole');
    for (const job of this.waiting.values()) {
      assert(!this.#isAllowed(job) || !this.#fits(job), `${job.id} waits beside room that is not set aside`);
    }
  }

  #grant(job: Job, members: [string, HostSpec][]): void {
    const queue = this.#queues.get(job.queue)!;
    assert(this.waiting.has(job.id), 'only what waits is granted, and once');
    this.#checkOrder(job);
    if (job.size === 1) this.#checkHost(job, members[0]![1]);
    else this.seen.gang++;
    this.waiting.delete(job.id);
    for (const [id, host] of members) this.running.set(id, { job, host });
    for (const [, host] of members) {
      assert(!job.hasTrait || host.hasTrait);
      for (const name of CLASSES) assert(this.#getUsed(host, name) <= host[name], 'never past capacity');
    }
    assert(this.#listGrants(job.queue).length <= (queue.maximum.consumers ?? Infinity), 'never past the maximum');
    this.#lastServed.set(job.queue, ++this.#grants);
    this.#passedOver.delete(job.queue);
  }

  #checkOrder(job: Job): void {
    const own = this.#listWaitingInOrder(job.queue);
    for (const ahead of own.slice(0, own.indexOf(job))) {
      assert(!this.#isAllowed(ahead) || !this.#fits(ahead), `${job.id} passed ${ahead.id} in its own queue`);
    }
    const isOwner = this.#setAsides.has(job.id);
    if (isOwner) this.seen.setAside++;
    const ownKey = this.#getFairShareKey(job);
    for (const competitor of this.#listHeads()) {
      if (competitor.queue === job.queue) continue;
      const competitorKey = this.#getFairShareKey(competitor);
      if (!this.#fits(competitor)) continue;
      if (competitorKey.isShort) assert(ownKey.isShort, `${competitor.queue} is below its minimum`);
      if (ownKey.isShort && !competitorKey.isShort) this.seen.minimum++;
      if (ownKey.isShort || isOwner) continue;

      const passed = competitorKey.isDue ? (this.#passedOver.get(competitor.queue) ?? 0) + 1 : 0;
      this.#passedOver.set(competitor.queue, passed);
      assert(passed <= 3 * this.#queues.size, `${competitor.queue} is below its entitlement, and waited too long`);
      const lead = competitorKey.weighted - ownKey.weighted;
      const isLeastRecentlyServed =
        (this.#lastServed.get(job.queue) ?? 0) <= (this.#lastServed.get(competitor.queue) ?? 0);
      if (lead > SLACK) this.seen.share++;
      else if (lead > -SLACK && isLeastRecentlyServed) this.seen.turn++;
      else {
        assert(ownKey.isDue && ownKey.turnsWaited >= 2 * 2, `${job.id} went before ${competitor.id}`);
        this.seen.overdue++;
      }
    }
  }

  #checkHost(job: Job, chosen: HostSpec): void {
    const hosts = [...this.#hosts.values()];
    const isTraitRequested =
      !job.hasTrait && this.#listHeads().some((head) => head.hasTrait) && hosts.some((host) => !host.hasTrait);
    const isScarce = (host: HostSpec) => isTraitRequested && host.hasTrait;
    const countGrants = (host: HostSpec) => this.#listGrants(job.queue).filter((held) => held.host === host).length;
    for (const other of hosts.filter((host) => host !== chosen && this.#countCopies(job, host) > 0)) {
      assert(!isScarce(chosen) || isScarce(other), `${job.id} took a scarce host needlessly`);
      if (isScarce(other) !== isScarce(chosen)) this.seen.scarce++;
      else {
        assert(countGrants(chosen) <= countGrants(other), `${job.id} was not spread`);
        this.seen.spread++;
      }
    }
  }

  #getFairShareKey(job: Job) {
    const { weight, minimum, lastTurn, waitingSince } = this.#queues.get(job.queue)!;
    const held = this.#listGrants(job.queue);
    const computeShare = (hosts: HostSpec[]) =>
      CLASSES.map(
        (name) =>
          sum(held, (entry) => (hosts.includes(entry.host) ? entry.job[name] : 0)) / sum(hosts, (host) => host[name]),
      );
    const share = Math.max(...computeShare(this.#listEligibleHosts(job)), ...computeShare([...this.#hosts.values()]));
    const active = [...this.#queues.values()].filter(
      ({ name }) => this.#listWaitingInOrder(name).length + this.#listGrants(name).length > 0,
    );
    return {
      weighted: share / weight,
      isShort: held.length < (minimum.consumers ?? 0),
      isDue: share < weight / sum(active, (queue) => queue.weight) - SLACK,
      turnsWaited: this.#grants - Math.max(lastTurn, waitingSince),
    };
  }

  #listGrants(queue: string) {
    return [...this.running.values()].filter(({ job }) => job.queue === queue);
  }

  #listWaitingInOrder(queue: string): Job[] {
    return [...this.waiting.values()].filter((job) => job.queue === queue).sort((a, b) => b.priority - a.priority);
  }

  #listEligibleHosts(job: Job): HostSpec[] {
    return [...this.#hosts.values()].filter(
      (host) => (host.hasTrait || !job.hasTrait) && CLASSES.every((name) => job[name] <= host[name]),
    );
  }

  #isPossible(job: Job): boolean {
    const most = this.#queues.get(job.queue)!.maximum.consumers ?? Infinity;
    const countCopiesIfEmpty = (host: HostSpec) =>
      Math.min(...CLASSES.map((name) => Math.floor(host[name] / job[name])));
    return job.size <= Math.min(most, sum(this.#listEligibleHosts(job), countCopiesIfEmpty));
  }

  #isAllowed(job: Job): boolean {
    const most = this.#queues.get(job.queue)!.maximum.consumers;
    if (most === null) return true;
    const first = this.#listWaitingInOrder(job.queue).find((entry) => this.#isPossible(entry));
    return this.#listGrants(job.queue).length + job.size + (first && first !== job ? first.size : 0) <= most;
  }

  #listHeads(): Job[] {
    return [...this.#queues.keys()].flatMap(
      (name) => this.#listWaitingInOrder(name).find((job) => this.#isPossible(job) && this.#isAllowed(job)) ?? [],
    );
  }

  #getUsed(host: HostSpec, name: Class): number {
    let used = 0;
    for (const held of this.running.values()) if (held.host === host) used += held.job[name];
    return used;
  }

  /** How many of a job's items fit on a host, beside what is set aside for other jobs. */
  #countCopies(job: Job, host: HostSpec): number {
    if (job.hasTrait && !host.hasTrait) return 0;
    const kept = [...this.#setAsides]
      .flatMap(([id, { places }]) => (this.waiting.has(id) ? places : []))
      .filter(({ hostId }) => this.#hosts.get(hostId) === host)
      .map(({ itemId }) => this.#jobs.get(itemId.split('/')[0]!)!)
      .filter((other) => other !== job);
    const getFree = (name: Class) => host[name] - this.#getUsed(host, name) - sum(kept, (other) => other[name]);
    return Math.max(0, Math.min(...CLASSES.map((name) => Math.floor(getFree(name) / job[name]))));
  }

  #fits(job: Job): boolean {
    return sum([...this.#hosts.values()], (host) => this.#countCopies(job, host)) >= job.size;
  }
}
