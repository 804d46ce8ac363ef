import type { z } from 'zod';
import { queueItemInput } from '../../commands/queue-intake.ts';
import { catchDomainError, DomainError } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import { type SchedulingRequest, schedulingRequestInput } from '../../domain/scheduling-request.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { checkNames } from '../../search/compiled-request.ts';
import type { Row } from '../files/csv-rows.ts';
import { CLASS_ALIASES, parseResourceClass } from '../files/host-columns.ts';
import type { FileOptions } from '../files/options.ts';
import { type Column, Table } from '../files/table.ts';
import { FileError, readText, type TextFile } from '../files/text.ts';
import { rejectTotalRows } from '../files/total-rows.ts';
import type { Arrival } from './arrival.ts';
import { isSwfLog, parseSwfLog } from './swf.ts';

const KEYS = {
  arrival: ['ARRIVAL_S', 'ARRIVAL'],
  lifetime: ['LIFETIME_S', 'LIFETIME'],
  minLifetime: ['LIFE_MIN_S'],
  maxLifetime: ['LIFE_MAX_S'],
  batch: ['BATCH'],
  project: ['PROJECT'],
  user: ['USER'],
  queue: ['QUEUE'],
  priority: ['PRIORITY'],
  maxRun: ['MAX_RUN_S'],
  request: ['REQUEST'],
  name: ['NAME', 'ID'],
};

type Columns = Record<keyof typeof KEYS, Column | undefined>;

/** Returns the arrivals in time order. They may name only classes and traits that `fleet` defines. */
export async function readTrace(path: string, fleet: Fleet, options: FileOptions): Promise<Arrival[]> {
  const file = await readText(path, options.encoding);
  const arrivals = isSwfLog(file) ? parseSwfLog(file) : parseCsvTrace(file, fleet, options);
  return arrivals.sort((a, b) => a.atSeconds - b.atSeconds);
}

function parseCsvTrace(file: TextFile, fleet: Fleet, options: FileOptions): Arrival[] {
  const headerKeys = [...KEYS.arrival, ...KEYS.request, 'VCPU', ...CLASS_ALIASES.keys()];
  const table = new Table(file, headerKeys, options);
  const columns = Object.fromEntries(
    Object.entries(KEYS).map(([field, keys]) => [field, table.findColumn(...keys)]),
  ) as Columns;
  const otherColumns = table.columns.filter((column) => !Object.values(columns).includes(column));
  const knownColumns = Object.values(KEYS).map(([key]) => key?.toLowerCase());
  table.rejectUnknownColumns(
    otherColumns.filter(({ key }) => !parseResourceClass(key)),
    `${knownColumns.join(', ')} or a resource class such as VCPU`,
  );
  rejectTotalRows(table, columns.name);
  const classes = otherColumns.map((column) => ({ column, resourceClass: parseResourceClass(column.key) as string }));
  if (table.rows.length === 0) throw new FileError(file.path, null, null, 'has no rows below its header');

  const requests = new Map<string, SchedulingRequest>();
  const parseRequest = (row: Row): Pick<Arrival, 'request' | 'requestInput'> => {
    const query = table.getText(row, columns.request);
    const resources = classes.flatMap(({ column, resourceClass }) => {
      const amount = table.getNumber(row, column) ?? 0;
      if (!Number.isInteger(amount) || amount < 0)
        throw table.createError(row, column, 'must be a whole number, 0 or more');
      return amount === 0 ? [] : { resourceClass, amount };
    });
    if ((query === '') === (resources.length === 0)) {
      throw table.createError(row, undefined, 'give either amounts of resources or a request, and not both');
    }
    const consumer = {
      id: 'arrival',
      projectId: table.getText(row, columns.project) || 'simulation',
      userId: table.getText(row, columns.user) || 'simulation',
    };
    const input = { consumer, request: query ? { query } : { groups: [{ resources }] } };
    const request = catchDomainError(() =>
      requests.getOrInsertComputed(JSON.stringify(input), () => validateRequest(input, fleet)),
    );
    if (request instanceof DomainError)
      throw table.createError(row, query ? columns.request : undefined, request.message);
    return {
      request: { ...request, consumer: { ...request.consumer, id: `line ${row.line}` } },
      requestInput: input.request,
    };
  };
  return table.rows.map((row, index) => ({
    row: index + 1,
    line: row.line,
    ...parseQueueFields(table, row, columns),
    atSeconds: parseArrival(table, row, columns.arrival),
    lifetimeSeconds: parseLifetime(table, row, columns),
    batch: table.getText(row, columns.batch),
    ...parseRequest(row),
  }));
}

function parseQueueFields(
  table: Table,
  row: Row,
  columns: Columns,
): Pick<Arrival, 'queue' | 'priority' | 'maxRunSeconds'> {
  const parseCell = <Schema extends z.ZodType>(
    schema: Schema,
    column: Column | undefined,
    value: unknown,
  ): z.output<Schema> => {
    const parsed = catchDomainError(() => parseInput(schema, value));
    if (parsed instanceof DomainError) throw table.createError(row, column, parsed.message);
    return parsed;
  };
  const { queue, priority, maxRunSeconds } = queueItemInput.shape;
  const queueName = table.getText(row, columns.queue);
  return {
    queue: queueName === '' ? null : parseCell(queue, columns.queue, queueName),
    priority: parseCell(priority, columns.priority, table.getNumber(row, columns.priority)),
    maxRunSeconds: parseCell(maxRunSeconds, columns.maxRun, table.getNumber(row, columns.maxRun)),
  };
}

function validateRequest(input: unknown, fleet: Fleet): SchedulingRequest {
  const request = parseInput(schedulingRequestInput, input);
  checkNames(fleet, request.request);
  return request;
}

function parseSeconds(table: Table, row: Row, column: Column | undefined): number | undefined {
  const seconds = table.getNumber(row, column);
  if (seconds !== undefined && seconds < 0) throw table.createError(row, column, 'must not be negative');
  return seconds;
}

function parseArrival(table: Table, row: Row, column: Column | undefined): number {
  const seconds = column ? parseSeconds(table, row, column) : 0;
  if (seconds === undefined) throw table.createError(row, column, 'is empty');
  return seconds;
}

/** If a sampled trace has only bounds on the lifetime, uses their midpoint. */
function parseLifetime(table: Table, row: Row, columns: Columns): number {
  const maxSeconds = parseSeconds(table, row, columns.maxLifetime) ?? Infinity;
  return (
    parseSeconds(table, row, columns.lifetime) ??
    (maxSeconds + (parseSeconds(table, row, columns.minLifetime) ?? maxSeconds)) / 2
  );
}
