import type { ConsumerRecord } from '../domain/consumer.ts';
import { labelInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Database } from './database.ts';
import { rethrowFromDriver } from './errors.ts';
import { Prisma, PrismaClient } from './generated/client.ts';
import { type LogEntry, type LogRow, selectEntries, toEntry } from './log.ts';
import { selectRecords } from './sql.ts';
import { type ColumnType, POSITION, type RecordTable, type Row, TABLES } from './tables.ts';

/** A range of consumer ids. Both bounds are exclusive. */
export interface IdRange {
  readonly after?: string | undefined;
  readonly before?: string | undefined;
  /** True returns the last `limit` ids of the range, in descending order. */
  readonly isBackward?: boolean;
  readonly limit: number;
}

/** Lists of provider ids, such as the subtree of each provider of a page. */
type ProviderSets = readonly (readonly string[])[];

export interface LogRange {
  readonly after?: number;
  readonly before?: number;
  /** Ascending by default if `after` is given, and otherwise descending. */
  readonly order?: 'ASC' | 'DESC';
  readonly limit: number;
}

const WITH_ALLOCATIONS = { allocations: { orderBy: { position: 'asc' } } } as const;

/** The providers that moving consumers occupy besides those of their Allocation rows. */
const DESTINATIONS = Prisma.sql`SELECT (destination->>'providerId')::uuid AS "providerId", id AS "consumerId"
  FROM "Consumer", json_array_elements(move->'allocations') destination WHERE move IS NOT NULL`;

/** An id that cannot be stored matches nothing, and must not fail the other ids of its statement. */
function isStorable(text: string): boolean {
  return labelInput.safeParse(text).success;
}

function fromPrisma(value: unknown, type: ColumnType): unknown {
  return value !== null && (type === 'time' || type === 'int8') ? Number(value) : value;
}

function toRecord<Result>({ columns, list }: RecordTable, row: Row, omitted: readonly unknown[] = []): Result {
  const record: Record<string, unknown> = {};
  for (const [name, type] of Object.entries(columns)) {
    if (!omitted.includes(name)) record[name] = fromPrisma(row[name], type);
  }
  if (list)
    record[list.field] = (row[list.field] as Row[]).map((item) => toRecord(list, item, [list.key[0], POSITION]));
  return record as Result;
}

function toConsumer(row: Row): ConsumerRecord {
  return toRecord(TABLES.consumer, row);
}

function rethrowFromPrisma(error: unknown): never {
  if (error instanceof Prisma.PrismaClientValidationError) throw error;
  rethrowFromDriver(error);
}

function createPrismaClient({ prismaAdapter }: Database): PrismaClient {
  return new PrismaClient({ adapter: prismaAdapter }).$extends({
    query: { $allOperations: ({ args, query }) => query(args).catch(rethrowFromPrisma) },
  }) as unknown as PrismaClient;
}

/** Reads of what the index does not hold. Each method runs one statement, unless its comment says otherwise. */
export class Reads {
  /** For reads only: a write must go through `Store.execute`. An outage is thrown as `UnavailableError`. */
  readonly prisma: PrismaClient;

  constructor(database: Database) {
    this.prisma = createPrismaClient(database);
  }

  /** Returns one result for each of `ids`, in order. */
  async findConsumers(ids: readonly string[]): Promise<(ConsumerRecord | null)[]> {
    const where = { id: { in: ids.filter(isStorable) } };
    const rows = await this.prisma.consumer.findMany({ where, include: WITH_ALLOCATIONS });
    const consumersById = new Map(rows.map((row) => [row.id, toConsumer(row)]));
    return ids.map((id) => consumersById.get(id) ?? null);
  }

  /**
   * Returns one page for each of `providerSets`: the consumers with an allocation on any provider of the set. With
   * `projectId`, only that project's consumers are included.
   */
  async findProviderConsumers(
    providerSets: ProviderSets,
    { after, before, isBackward, limit }: IdRange,
    projectId?: string,
  ): Promise<ConsumerRecord[][]> {
    const direction = Prisma.raw(isBackward ? 'DESC' : 'ASC');
    const inRange = Prisma.sql`"consumerId" > ${after ?? ''}
      ${before === undefined ? Prisma.empty : Prisma.sql`AND "consumerId" < ${before}`} ${buildProjectCondition(projectId)}`;
    // A nested `take` would make Prisma fetch every consumer of every provider, and slice the pages in memory.
    const rows = await this.prisma.$queryRaw<{ setIndex: number; consumer: ConsumerRecord }[]>`
      WITH matches AS (
        SELECT "setIndex", "consumerId" FROM ${buildMemberTable(providerSets)}, LATERAL (
          SELECT DISTINCT "consumerId" FROM "Allocation" WHERE "providerId" = member.id AND ${inRange}
          ORDER BY 1 ${direction} LIMIT ${limit}
        ) page
        UNION SELECT "setIndex", "consumerId" FROM ${buildMemberTable(providerSets)}, (${DESTINATIONS}) destination
        WHERE "providerId" = member.id AND ${inRange}
      ), ranked AS (
        SELECT *, row_number() OVER (PARTITION BY "setIndex" ORDER BY "consumerId" ${direction}) AS rank FROM matches
      )
      SELECT "setIndex", row_to_json(consumer) AS consumer
      FROM ranked, LATERAL (${Prisma.raw(selectRecords(TABLES.consumer))} WHERE stored.id = ranked."consumerId") consumer
      WHERE rank <= ${limit} ORDER BY rank`;
    const rowsBySet = Map.groupBy(rows, (row) => row.setIndex);
    return providerSets.map((_, index) => rowsBySet.get(index)?.map((row) => row.consumer) ?? []);
  }

  /** Returns the total number of consumers that `findProviderConsumers` pages through, for each of `providerSets`. */
  async countProviderConsumers(providerSets: ProviderSets, projectId?: string): Promise<number[]> {
    const rows = await this.prisma.$queryRaw<{ setIndex: number; count: number }[]>`
      SELECT "setIndex", count(DISTINCT "consumerId")::int AS count
      FROM ${buildMemberTable(providerSets)},
        (SELECT "providerId", "consumerId" FROM "Allocation" UNION ALL ${DESTINATIONS}) allocation
      WHERE "providerId" = member.id ${buildProjectCondition(projectId)}
      GROUP BY "setIndex"`;
    const counts = new Map(rows.map(({ setIndex, count }) => [setIndex, count]));
    return providerSets.map((_, index) => counts.get(index) ?? 0);
  }

  /** Runs one statement for each `LIMITS.pageSize` consumers, since a storage pool can have a million. */
  async findAllProviderConsumers(providerId: string): Promise<ConsumerRecord[]> {
    const consumers: ConsumerRecord[] = [];
    for (;;) {
      const range = { after: consumers.at(-1)?.id, limit: LIMITS.pageSize };
      const [page = []] = await this.findProviderConsumers([[providerId]], range);
      consumers.push(...page);
      if (page.length < LIMITS.pageSize) return consumers;
    }
  }

  /** Returns the earliest expiries first. */
  async findExpiredConsumerIds(now: number, limit: number): Promise<string[]> {
    const rows = await this.prisma.consumer.findMany({
      where: { expiresAt: { lte: new Date(now) } },
      select: { id: true },
      orderBy: { expiresAt: 'asc' },
      take: limit,
    });
    return rows.map(({ id }) => id);
  }

  /**
   * Large entries shorten a page, so only an empty page marks the end of the range. A gap after `after` means that
   * the entries in between were pruned.
   */
  async findLogEntries({
    after,
    before,
    limit,
    order = after === undefined ? 'DESC' : 'ASC',
  }: LogRange): Promise<LogEntry[]> {
    const parameters = [Math.max(0, after ?? 0), before ?? Number.MAX_SAFE_INTEGER, limit];
    const rows = await this.prisma.$queryRawUnsafe<LogRow[]>(selectEntries(order), ...parameters);
    return rows.map(toEntry);
  }

  /** Returns the sequence number at which the log reaches `time`. Bisects, with one primary-key lookup a step. */
  async findLogSequenceAt(time: number): Promise<number> {
    const { logEntry } = this.prisma;
    const { _min, _max } = await logEntry.aggregate({ _min: { sequence: true }, _max: { sequence: true } });
    let [low, high] = [Number(_min.sequence), Number(_max.sequence) + 1];
    while (low < high) {
      const sequence = Math.floor((low + high) / 2);
      const entry = await logEntry.findUnique({ where: { sequence }, select: { at: true } });
      if (!entry || entry.at.getTime() < time) low = sequence + 1;
      else high = sequence;
    }
    return low;
  }
}

function buildMemberTable(providerSets: ProviderSets): Prisma.Sql {
  const setIndexes = providerSets.flatMap((ids, index) => ids.map(() => String(index)));
  return Prisma.sql`unnest(${setIndexes}::text[]::int[], ${providerSets.flat()}::text[]::uuid[]) member("setIndex", id)`;
}

function buildProjectCondition(projectId: string | undefined): Prisma.Sql {
  return projectId === undefined
    ? Prisma.empty
    : Prisma.sql`AND EXISTS (SELECT FROM "Consumer" owner WHERE owner.id = "consumerId" AND "projectId" = ${projectId})`;
}
