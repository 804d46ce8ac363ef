import { createContext, type ReactNode, use, useEffect, useId, useRef, useState, useTransition } from 'react';
import type { OperationResult } from 'urql';
import { invalidateQueries } from '../api/change-monitor.ts';
import { formatError } from '../api/client.ts';
import { Field } from './fields.tsx';
import { ErrorMessage } from './states.tsx';

interface MutationData {
  readonly payload: { readonly errors: readonly { readonly message: string }[] };
}

/** A mutation that runs only after confirmation. */
export interface Operation {
  readonly title: string;
  /** The effect of confirming. */
  readonly description: string;
  readonly confirmLabel: string;
  readonly isDestructive?: boolean;
  /** The label of a required text field, whose value is passed to `execute`. */
  readonly inputLabel?: string;
  /** The mutation's field must have the alias `payload`. */
  readonly execute: (input: string) => PromiseLike<OperationResult<MutationData>>;
  readonly onSuccess?: () => void;
}

const OperationContext = createContext<(operation: Operation) => void>(() => {});

function ConfirmationDialog({ operation, onClose }: { operation: Operation; onClose: () => void }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [input, setInput] = useState('');
  const [errorMessage, setErrorMessage] = useState<string>();
  const [isPending, startTransition] = useTransition();
  useEffect(() => dialog.current?.showModal(), []);

  async function executeOperation(): Promise<void> {
    const { data, error } = await operation.execute(input);
    invalidateQueries();
    const message = error ? formatError(error) : data?.payload.errors[0]?.message;
    if (message) return setErrorMessage(message);
    dialog.current?.close();
    operation.onSuccess?.();
  }

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          startTransition(executeOperation);
        }}
      >
        <h2 id={titleId}>{operation.title}</h2>
        <p className="muted">{operation.description}</p>
        {operation.inputLabel && (
          <Field label={operation.inputLabel}>
            <input required value={input} onChange={({ target }) => setInput(target.value)} />
          </Field>
        )}
        {errorMessage && <ErrorMessage>{errorMessage}</ErrorMessage>}
        <div className="row end">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" className={operation.isDestructive ? 'destructive' : 'primary'} disabled={isPending}>
            {operation.confirmLabel}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** Renders the dialog outside the views, so that a live update that unmounts its button does not close it. */
export function OperationProvider({ children }: { children: ReactNode }): ReactNode {
  const [operation, setOperation] = useState<Operation | null>(null);
  return (
    <OperationContext value={setOperation}>
      {children}
      {operation && <ConfirmationDialog operation={operation} onClose={() => setOperation(null)} />}
    </OperationContext>
  );
}

type OperationButtonProps = Operation & { readonly className?: string; readonly disabled?: boolean };

export function OperationButton({ className, disabled, ...operation }: OperationButtonProps): ReactNode {
  const requestConfirmation = use(OperationContext);
  return (
    <button
      type="button"
      aria-haspopup="dialog"
      onClick={() => requestConfirmation(operation)}
      className={className}
      disabled={disabled}
    >
      {operation.confirmLabel}
    </button>
  );
}
