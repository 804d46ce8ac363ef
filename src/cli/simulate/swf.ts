import { catchDomainError, DomainError } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { schedulingRequestInput } from '../../domain/scheduling-request.ts';
import { FileError, type TextFile } from '../files/text.ts';
import { formatCount, printWarnings } from '../terminal.ts';
import type { Arrival } from './arrival.ts';

// The Standard Workload Format: one job for each line, as 18 numbers, with -1 for unknown. ";" begins a comment.

const FIELD_COUNT = 18;
const FIELD_INDEXES = {
  submitTime: 1,
  runTime: 3,
  allocatedProcessors: 4,
  requestedProcessors: 7,
  requestedTime: 8,
  user: 11,
};
const JOB_LINE = /^[ \t]*[^;\s].*/m;

export function isSwfLog({ path, text }: TextFile): boolean {
  return /\.swf$/i.test(path) || parseFields(JOB_LINE.exec(text)?.[0] ?? '') !== undefined;
}

/** Each job requests its processors as VCPU, in one queue. Its run time is cut to its requested time. */
export function parseSwfLog({ path, text }: TextFile): Arrival[] {
  const records = text
    .split('\n')
    .flatMap((content, index) => (JOB_LINE.test(content) ? { content, line: index + 1 } : []));
  const arrivals = records.flatMap(({ content, line }, index) => {
    const fields = parseFields(content);
    if (!fields)
      throw new FileError(path, line, null, `must have the ${FIELD_COUNT} numbers of the Standard Workload Format`);
    const arrival = catchDomainError(() => parseJob(fields, index + 1, line));
    if (arrival instanceof DomainError) throw new FileError(path, line, null, arrival.message);
    return arrival ?? [];
  });
  if (arrivals.length === 0) throw new FileError(path, null, null, 'has no job with a size and a run time');
  const skippedCount = records.length - arrivals.length;
  if (skippedCount > 0)
    printWarnings([`${path}: skipped ${formatCount(skippedCount, 'job')} without a size or a time`]);
  return arrivals;
}

function parseFields(content: string): number[] | undefined {
  const fields = content
    .trim()
    .split(/\s+/, FIELD_COUNT + 1)
    .map(Number);
  return fields.length === FIELD_COUNT && fields.every(Number.isFinite) ? fields : undefined;
}

/** Undefined if the job's size, submit time or run time is unknown. */
function parseJob(fields: readonly number[], row: number, line: number): Arrival | undefined {
  const getField = (name: keyof typeof FIELD_INDEXES): number => fields[FIELD_INDEXES[name]] as number;
  const amount = getField(getField('requestedProcessors') > 0 ? 'requestedProcessors' : 'allocatedProcessors');
  if (amount <= 0 || getField('runTime') < 0 || getField('submitTime') < 0) return undefined;
  const requestedSeconds = getField('requestedTime');
  const maxRunSeconds = requestedSeconds > 0 ? Math.min(requestedSeconds, LIMITS.holdSeconds) : null;
  const consumer = { id: `line ${line}`, projectId: 'simulation', userId: String(getField('user')) };
  const requestInput = { groups: [{ resources: [{ resourceClass: 'VCPU', amount }] }] };
  return {
    row,
    line,
    atSeconds: getField('submitTime'),
    lifetimeSeconds: Math.min(getField('runTime'), maxRunSeconds ?? Infinity),
    batch: '',
    queue: 'jobs',
    priority: 0,
    maxRunSeconds,
    request: parseInput(schedulingRequestInput, { consumer, request: requestInput }),
    requestInput,
  };
}
