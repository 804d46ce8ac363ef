import { z } from 'zod';
import { computeExpiry, ttlSecondsInput } from '../domain/consumer.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { labelInput, withDefault, withNullDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import {
  computeSharedPriority,
  createQueueRecord,
  isOpenTo,
  type QueueItemRecord,
  type QueueRecord,
} from '../domain/queue.ts';
import { schedulingRequestInput } from '../domain/scheduling-request.ts';
import { checkConsumer } from '../fleet/admission.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { getTopologyLevels } from '../packing/gang-search/topology.ts';
import { getLatestTurn } from '../queues/fair-share.ts';
import { computeOrderDelayMs } from '../queues/order-delay.ts';
import { createTotals, type Shape } from '../queues/shapes.ts';
import { computeDominantShare } from '../queues/shares.ts';
import { checkHintNames, resolveConsumerHints } from '../scheduler/hints.ts';
import { CompiledRequest } from '../search/compiled-request.ts';
import { checkRankable } from '../search/host-search.ts';
import { checkOwnership } from './ownership.ts';
import { createUnknownQueueError } from './queues.ts';
import type { FleetServices } from './services.ts';

export const queueItemInput = schedulingRequestInput.extend({
  queue: labelInput,
  priority: withDefault(z.int(), 0),
  gang: withNullDefault(labelInput),
  ttlSeconds: ttlSecondsInput,
  maxWaitSeconds: ttlSecondsInput,
  maxRunSeconds: ttlSecondsInput,
  startAt: withNullDefault(z.number()),
});
export type QueueItemInput = z.output<typeof queueItemInput>;

const GANG_FIELDS = ['queue', 'priority', 'maxWaitSeconds', 'maxRunSeconds', 'startAt'] as const;

/** The ordering state of one queue, which each new entry advances. */
interface QueueTail {
  lastSerial: number;
  maxOrderKey: number;
  maxUntimedOrderKey: number;
}

/** Validates the items of one call, creates missing queues, and builds the items' records. */
export class QueueIntake {
  readonly #tails = new Map<string, QueueTail>();
  readonly #checkedShapes = new Set<Shape>();
  readonly #turn: number;
  readonly #transaction: IndexTransaction;
  readonly #services: FleetServices;
  readonly #mayCreateQueues: boolean;

  constructor(transaction: IndexTransaction, services: FleetServices, mayCreateQueues: boolean) {
    this.#transaction = transaction;
    this.#services = services;
    this.#mayCreateQueues = mayCreateQueues;
    this.#turn = getLatestTurn(transaction.fleet);
  }

  /** In the order of `items`. */
  createRecords(items: readonly QueueItemInput[]): QueueItemRecord[] {
    const { shapes } = this.#services.queues;
    const getGangKey = ({ gang, consumer }: QueueItemInput) => gang && `${consumer.projectId}\0${gang}`;
    const gangs = Map.groupBy(
      items.filter(({ gang }) => gang !== null),
      getGangKey,
    );
    const termsByGang = new Map<QueueItemInput[], ReturnType<QueueIntake['createTerms']>>();
    return items.map((item, index) =>
      withFieldPath(['items', index], () => {
        const { consumer, request, queue, priority, gang, ttlSeconds, maxRunSeconds } = item;
        const members = gangs.get(getGangKey(item));
        const hints = this.#checkItem(item, members?.[0] ?? item);
        const shape = shapes.getShape(hints === item.hints ? item : { consumer, request, hints });
        if (!this.#checkedShapes.has(shape)) this.#checkShape(shape);
        const releasedGeneration = this.#transaction.getReleasedGeneration(consumer.id);
        const record = {
          id: consumer.id,
          queue,
          priority,
          gang,
          consumer: releasedGeneration ? { ...consumer, releasedGeneration } : consumer,
          request,
          hints,
          ttlSeconds,
          maxRunSeconds,
          ...(members
            ? termsByGang.getOrInsertComputed(members, () => this.createTerms(members))
            : this.createTerms([item])),
        };
        shapes.setShape(record, shape);
        return record;
      }),
    );
  }

  /** The fields that the members of one entry share. */
  createTerms(members: readonly QueueItemInput[]) {
    const { fleet, actor, now } = this.#transaction;
    const item = members[0] as QueueItemInput;
    const queue = this.#openQueue(item);
    if (members.length > 1) getTopologyLevels(fleet, members);
    const startAt = item.startAt === null ? null : Math.max(now, item.startAt);
    if (startAt !== null && startAt > now + 1000 * LIMITS.holdSeconds) {
      throw new DomainError('LIMIT_EXCEEDED', `startAt is more than the limit of ${LIMITS.holdSeconds} seconds ahead`, {
        field: ['startAt'],
      });
    }
    // A reservation also expires at the end of its period.
    const timeoutSeconds = Math.min(
      item.maxWaitSeconds ?? Infinity,
      (startAt === null ? null : item.maxRunSeconds) ?? Infinity,
    );
    const tail = this.#tails.get(queue.name) as QueueTail;
    return {
      serial: ++tail.lastSerial,
      sharedPriority: computeSharedPriority(queue, item.priority, actor.projectScope),
      orderKey: startAt === null ? this.#assignOrderKey(members, tail) : 0,
      startAt,
      setAside: null,
      expiresAt: computeExpiry(startAt ?? now, timeoutSeconds < Infinity ? timeoutSeconds : null),
      createdAt: now,
    };
  }

  /** Only entries with `maxRunSeconds` are reordered. One without it neither passes nor is passed by any other. */
  #assignOrderKey(members: readonly QueueItemInput[], tail: QueueTail): number {
    const { maxRunSeconds } = members[0] as QueueItemInput;
    if (maxRunSeconds === null) {
      tail.maxUntimedOrderKey = tail.maxOrderKey;
      return tail.maxOrderKey;
    }
    const delayMs = this.#computeDelayMs(members, maxRunSeconds);
    const orderKey = Math.max(this.#transaction.now + delayMs, tail.maxUntimedOrderKey);
    tail.maxOrderKey = Math.max(tail.maxOrderKey, orderKey);
    return orderKey;
  }

  #computeDelayMs(members: readonly QueueItemInput[], maxRunSeconds: number): number {
    const { predictor, eligibility, shapes } = this.#services.queues;
    const { consumer, queue } = members[0] as QueueItemInput;
    const requested = createTotals(
      members.length,
      members.map((member) => shapes.getShape(member).requirements),
    );
    const predictedSeconds = predictor.predictSeconds(consumer, maxRunSeconds);
    return computeOrderDelayMs({
      maxRunSeconds,
      predictedSeconds,
      typicalRunSeconds: predictor.getTypicalRunSeconds(queue, predictedSeconds),
      share: Math.min(1, computeDominantShare(requested.resources, eligibility.allHosts)),
    });
  }

  /** Validates the consumer and the hints. Returns the hints, with consumers resolved to hosts. */
  #checkItem(item: QueueItemInput, firstMember: QueueItemInput): QueueItemRecord['hints'] {
    const transaction = this.#transaction;
    const { consumer } = item;
    checkOwnership(transaction, consumer);
    if (transaction.getConsumer(consumer.id)) {
      throw new DomainError('IN_USE', `Consumer ${consumer.id} exists already`, { field: ['consumer', 'id'] });
    }
    checkConsumer(transaction, consumer);
    const differing = GANG_FIELDS.find((field) => firstMember[field] !== item[field]);
    if (differing)
      throw new DomainError('INVALID', `The items of gang "${item.gang}" must have the same ${differing}`, {
        field: [differing],
      });
    checkHintNames(transaction.fleet, item.hints);
    const hints = resolveConsumerHints(transaction, item.hints);
    return hints === item.hints ? hints : { ...hints, unresolved: item.hints };
  }

  /** Refuses what `schedule` would refuse at any capacity. */
  #checkShape(shape: Shape): void {
    const { fleet, scheduler } = this.#services;
    const { request } = shape.request;
    scheduler.createSelector(this.#transaction, shape.request);
    if (request.groups.length > 1) withFieldPath(['request'], () => checkRankable(new CompiledRequest(fleet, request)));
    this.#checkedShapes.add(shape);
  }

  #openQueue({ queue: name, consumer: { projectId } }: QueueItemInput): QueueRecord {
    const transaction = this.#transaction;
    const queue =
      transaction.fleet.getTable('queue').get(name) ?? (this.#mayCreateQueues ? createQueueRecord(name) : undefined);
    if (!queue || !isOpenTo(queue, transaction.actor.projectScope)) throw createUnknownQueueError(name, 'queue');
    if (!isOpenTo(queue, projectId)) {
      throw new DomainError('INVALID', `Queue "${name}" is only for project "${queue.projectId}"`, {
        field: ['queue'],
      });
    }
    if (!this.#tails.has(name)) {
      const pending = this.#services.queues.pending.queues.get(name);
      const { lastSerial = 0, maxOrderKey = 0, maxUntimedOrderKey = 0 } = pending ?? {};
      this.#tails.set(name, { lastSerial, maxOrderKey, maxUntimedOrderKey });
      if (!pending) transaction.put('queue', { ...queue, waitingSince: this.#turn });
    }
    return queue;
  }
}
