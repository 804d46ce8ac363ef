import { type PropsWithChildren, type ReactNode, useEffect, useEffectEvent, useState } from 'react';
import { useUrlParameters } from '../utils/urls.ts';

const DEBOUNCE_MS = 250;

export function Field({ label, isWide, children }: PropsWithChildren<{ label: string; isWide?: boolean }>): ReactNode {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: `children` is the control.
    <label className={isWide ? 'field wide' : 'field'}>
      <span>{label}</span>
      {children}
    </label>
  );
}

interface ParameterProps {
  readonly label: string;
  /** The query parameter of the URL that stores the value. */
  readonly parameter: string;
}

interface InputProps extends ParameterProps {
  readonly placeholder?: string;
}

interface SelectProps extends ParameterProps {
  /** The first is the default. The empty string stands for no filter. */
  readonly options: readonly string[];
  readonly formatOption?: (option: string) => string | undefined;
}

export function ParameterSelect({ label, parameter, options, formatOption }: SelectProps): ReactNode {
  const [parameters, setParameters] = useUrlParameters();
  const value = parameters[parameter] ?? options[0] ?? '';
  return (
    <Field label={label}>
      <select value={value} onChange={({ target }) => setParameters({ [parameter]: target.value })}>
        {Array.from(new Set([...options, value]), (option) => (
          <option key={option} value={option}>
            {formatOption?.(option) || option || 'Any'}
          </option>
        ))}
      </select>
    </Field>
  );
}

export function ParameterInput({ label, parameter, placeholder = 'Any' }: InputProps): ReactNode {
  const [parameters, setParameters] = useUrlParameters();
  /** The text that is not yet in the URL. */
  const [pendingText, setPendingText] = useState<string | null>(null);
  const commitText = useEffectEvent(() => {
    setParameters({ [parameter]: pendingText }, { replace: true });
    setPendingText(null);
  });
  useEffect(() => {
    if (pendingText === null) return;
    const timer = setTimeout(commitText, DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [pendingText]);
  return (
    <Field label={label}>
      <input
        type="search"
        spellCheck={false}
        placeholder={placeholder}
        value={pendingText ?? parameters[parameter] ?? ''}
        onChange={({ target }) => setPendingText(target.value)}
      />
    </Field>
  );
}
