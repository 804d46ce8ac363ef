import { deserialize, serialize } from 'node:v8';
import { TimeSlicer } from '../lib/time-slicer.ts';

const VALUES_PER_CHUNK = 500;

/** A list serialized into shared memory, so that posting it to a worker thread copies nothing. */
export interface Chunks<Value> {
  readonly buffers: readonly Uint8Array[];
  /** Never set: it only carries the type. */
  readonly value?: Value;
}

/** Serializes `values` in time slices, so that a long list does not block the event loop. They must be immutable. */
export async function encodeChunks<Value>(
  values: readonly Value[],
  projectId: string | null = null,
): Promise<Chunks<Value>> {
  const buffers: Uint8Array[] = [];
  const slicer = new TimeSlicer(projectId);
  for (let start = 0; start < values.length; start += VALUES_PER_CHUNK) {
    await slicer.yieldIfDue();
    const bytes = serialize(values.slice(start, start + VALUES_PER_CHUNK));
    const buffer = new Uint8Array(new SharedArrayBuffer(bytes.length));
    buffer.set(bytes);
    buffers.push(buffer);
  }
  return { buffers };
}

export function decodeChunks<Value>({ buffers }: Chunks<Value>): Value[] {
  return buffers.flatMap((buffer): Value[] => deserialize(buffer));
}
