import type { FieldMap, InputFieldMap, InputShapeFromFields } from '@pothos/core';
import type { Command } from '../commands/command.ts';
import { DomainError, type ErrorCode } from '../domain/errors.ts';
import type { Action } from '../service/access.ts';
import { type BerthTypes, builder, type InputFields } from './builder.ts';
import type { Context } from './context.ts';
import { defineEnum } from './enums.ts';

const UserErrorCode = defineEnum<ErrorCode>('UserErrorCode', 'The kind of an expected error.', {
  INVALID: 'The input is malformed, or contradicts itself or the fleet.',
  NOT_FOUND: 'Something that the input names does not exist.',
  IN_USE: 'Something else still depends on it.',
  GENERATION_CONFLICT: 'The given generation is stale. Read the record again.',
  CAPACITY_EXCEEDED: 'A provider has too little free capacity.',
  QUOTA_EXCEEDED: 'A project or a queue would exceed its limit.',
  POLICY_VIOLATION: 'A policy or a server group forbids it.',
  NO_VALID_HOST: 'No host can satisfy the request.',
  FORBIDDEN: 'The caller lacks the permission.',
  LIMIT_EXCEEDED: "It exceeds one of Berth's limits, which the message names.",
});

interface UserErrorShape {
  readonly code: ErrorCode;
  readonly message: string;
  readonly field: readonly string[];
}

const UserError = builder.objectRef<UserErrorShape>('UserError').implement({
  description: 'An expected error. The mutation has changed nothing.',
  fields: (t) => ({
    code: t.expose('code', { type: UserErrorCode, description: 'The machine-readable kind.' }),
    message: t.exposeString('message', { description: 'The human-readable cause.' }),
    field: t.exposeStringList('field', {
      nullable: true,
      description: 'Path of the input field at fault, from "input".',
    }),
  }),
});

/** What a payload's fields are resolved from. It has either `result` or `error`. */
export interface MutationOutcome<Input, Result> {
  readonly input: Input;
  readonly result: Result | undefined;
  readonly error: DomainError | undefined;
  readonly errors: readonly UserErrorShape[];
}

/** Commits a command as the caller, under the input's `idempotencyKey`. With `dryRun`, only previews it. */
export type Execute = <Result>(command: Command<Result>) => Promise<Result>;

interface MutationOptions<Fields extends InputFieldMap, Result> {
  readonly description: string;
  readonly access: Action;
  /**
   * A field that is added to a released input must have no `defaultValue`: idempotency records hash the input with its
   * defaults, so a retry across the upgrade would be refused as a different request.
   */
  readonly input: (t: InputFields) => Fields;
  /** A DomainError that this throws becomes the payload's `errors`. */
  readonly run: (input: InputShapeFromFields<Fields>, execute: Execute, context: Context) => Promise<Result>;
  /** The payload's fields besides `errors`. */
  readonly payload?: (
    t: PothosSchemaTypes.ObjectFieldBuilder<BerthTypes, MutationOutcome<InputShapeFromFields<Fields>, Result>>,
  ) => FieldMap;
  /** False omits `idempotencyKey` from the input. */
  readonly idempotent?: boolean;
  /** For types that several mutations share. The first mutation that names a type defines it. */
  readonly inputName?: string;
  readonly payloadName?: string;
}

interface CommonInput {
  readonly idempotencyKey?: string | null;
  readonly dryRun?: boolean | null;
}

const typesByName = new Map<string, unknown>();

function defineOnce<Ref>(name: string, define: (name: string) => Ref): Ref {
  return typesByName.getOrInsertComputed(name, define) as Ref;
}

/** Adds the mutation `name(input: NameInput!): NamePayload!`, and those two types. */
export function defineMutation<Fields extends InputFieldMap, Result>(
  name: string,
  options: MutationOptions<Fields, Result>,
): void {
  const { description, access, input, run, payload, idempotent = true, inputName, payloadName } = options;
  type Input = InputShapeFromFields<Fields>;
  const typeName = name.charAt(0).toUpperCase() + name.slice(1);

  const InputType = defineOnce(inputName ?? `${typeName}Input`, (refName) =>
    builder.inputType(refName, {
      description: `The input of \`${name}\`${inputName ? ' and related mutations' : ''}.`,
      fields: (t): InputFieldMap => ({
        ...input(t),
        ...(idempotent && {
          idempotencyKey: t.string({
            description: 'Makes a retry safe: for a day, the same key with the same input returns the first result.',
          }),
        }),
      }),
    }),
  );

  const Payload = defineOnce(payloadName ?? `${typeName}Payload`, (refName) =>
    builder.objectRef<MutationOutcome<Input, Result>>(refName).implement({
      description: `The outcome of \`${name}\`${payloadName ? ' and related mutations' : ''}.`,
      fields: (t) => ({
        ...payload?.(t),
        errors: t.expose('errors', { type: [UserError], description: 'Why it failed. Empty if it succeeded.' }),
      }),
    }),
  );

  builder.mutationField(name, (t) =>
    t.field({
      type: Payload,
      description,
      authScopes: { access },
      args: { input: t.arg({ type: InputType, required: true, description: 'The arguments.' }) },
      async resolve(_, args, context): Promise<MutationOutcome<Input, Result>> {
        const input = args.input as Input;
        try {
          const result = await run(input, createExecutor(context, access, args.input), context);
          return { input, result, error: undefined, errors: [] };
        } catch (error) {
          if (!(error instanceof DomainError)) throw error;
          const { code, message, field } = error;
          context.trace.errorCode ??= code;
          const errors = [{ code, message, field: ['input', ...field.map(String)] }];
          return { input, result: undefined, error, errors };
        }
      },
    }),
  );
}

function createExecutor(context: Context, access: Action, input: CommonInput): Execute {
  const { store } = context;
  const actor = context.authorize(access);
  const key = input.idempotencyKey;
  return async (command) => {
    if (input.dryRun) return store.preview(command, actor);
    const result = await store.execute(command, key == null ? { actor } : { actor, idempotency: { key, input } });
    context.hasWritten = true;
    context.clearCaches();
    return result;
  };
}
