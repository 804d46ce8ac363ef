import { type Berth, buildConsumer, parseAmounts } from '../support/berth.ts';

export const buildRequest = (text: string, more: object = {}) => ({
  groups: [{ resources: parseAmounts(text) }],
  ...more,
});

/** Returns a function that schedules, and returns the name of the host or else the error code. */
export function createScheduleFunction(berth: Berth) {
  let count = 0;
  return async (request: string | object, { id = `vm${count++}`, of, token, ...input }: any = {}): Promise<string> => {
    const fields = {
      consumer: buildConsumer(id, of),
      request: typeof request === 'string' ? buildRequest(request) : request,
      ...input,
    };
    const { placement, errors } = await berth.mutate(
      'schedule',
      fields,
      'placement { candidate { host { name } } }',
      token,
    );
    return placement?.candidate.host.name ?? errors[0].code;
  };
}

export async function runSequentially<T>(count: number, work: () => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  while (results.length < count) results.push(await work());
  return results;
}
