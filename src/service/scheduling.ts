import { type FieldPath, withFieldPath } from '../domain/errors.ts';
import { parseInput } from '../domain/input.ts';
import { type RequestInput, requestInput } from '../domain/request-input.ts';
import { TimeSlicer } from '../lib/time-slicer.ts';
import type { Store } from '../store/store.ts';
import { containsName, NameResolver, usesNames } from './names.ts';
import type { Principal } from './principal.ts';

/** The unvalidated input of one placement, as far as authorization and name resolution read it. */
interface SchedulingInput {
  readonly request?: RequestInput | null | undefined;
  readonly hints?:
    | { readonly host?: string | null | undefined; readonly preferredAggregates?: readonly string[] | null | undefined }
    | null
    | undefined;
  readonly policy?: object | null | undefined;
}

/** Throws FORBIDDEN if `input` pins a host without `consumers:pin`, or has a trial policy without `policies:read`. */
function authorizeScheduling(principal: Principal, input: SchedulingInput, path: FieldPath): void {
  const { request, hints, policy } = input;
  if (!principal.hasFleetScope('consumers:pin')) {
    if (hints?.host != null) withFieldPath([...path, 'hints', 'host'], () => principal.authorize('consumers:pin'));
    withFieldPath([...path, 'request'], () => {
      const groups = request ? parseInput(requestInput, request).groups : [];
      if (groups.some(({ inTree }) => inTree !== null)) principal.authorize('consumers:pin');
    });
  }
  if (policy) withFieldPath([...path, 'policy'], () => principal.authorize('policies:read'));
}

/**
 * Authorizes `inputs`, and returns them with provider and aggregate names replaced by ids. `listField` is the name of
 * their list in the mutation's input, for error paths.
 */
export async function resolveSchedulingInputs<const Inputs extends readonly SchedulingInput[]>(
  principal: Principal & { readonly store: Store },
  inputs: Inputs,
  listField?: string,
): Promise<Inputs> {
  const hasNames = inputs.some(
    ({ request, hints }) => (request && usesNames(request)) || containsName(hints?.preferredAggregates),
  );
  // A mutation does not otherwise wait for the index, which may lack a name that another server has just created.
  const names = hasNames && new NameResolver(await principal.store.waitForLogHead());
  const resolvedInputs: SchedulingInput[] = [];
  const resolveInput = (input: SchedulingInput): void => {
    const path = listField ? [listField, resolvedInputs.length] : [];
    const resolved = names ? resolveNames(names, input, path) : input;
    authorizeScheduling(principal, resolved, path);
    resolvedInputs.push(resolved);
  };
  if (listField) await new TimeSlicer(principal.caller.projectId).forEach(inputs, resolveInput);
  else inputs.forEach(resolveInput);
  return resolvedInputs as readonly SchedulingInput[] as Inputs;
}

function resolveNames(names: NameResolver, input: SchedulingInput, path: FieldPath): SchedulingInput {
  const { request, hints } = input;
  const hintPath = [...path, 'hints', 'preferredAggregates'];
  return {
    ...input,
    request: request && names.resolveRequest(request, [...path, 'request']),
    hints: hints && { ...hints, preferredAggregates: names.resolveAggregates(hints.preferredAggregates, hintPath) },
  };
}
