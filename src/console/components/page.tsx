import { type PropsWithChildren, type ReactNode, useId } from 'react';

interface SectionProps {
  readonly title: string;
  readonly description?: ReactNode;
  /** Controls at the end of the heading's row. */
  readonly actions?: ReactNode;
  readonly children: ReactNode;
}

function Heading({ description, actions, children }: Omit<SectionProps, 'title'>): ReactNode {
  return (
    <div className="heading">
      <div>
        {children}
        {description && <p className="muted">{description}</p>}
      </div>
      {actions && <div className="row">{actions}</div>}
    </div>
  );
}

export function Page({ title, children, ...heading }: SectionProps): ReactNode {
  return (
    <div className="page">
      <title>{`${title} · Berth`}</title>
      <Heading {...heading}>
        <h1>{title}</h1>
      </Heading>
      {children}
    </div>
  );
}

export function Card({ title, children, ...heading }: SectionProps): ReactNode {
  const titleId = useId();
  return (
    <section className="card stack" aria-labelledby={titleId}>
      <Heading {...heading}>
        <h2 id={titleId}>{title}</h2>
      </Heading>
      {children}
    </section>
  );
}

/** A definition list that omits the properties whose value is null, undefined or false. */
export function PropertyList({ properties }: { properties: Record<string, ReactNode> }): ReactNode {
  return (
    <dl className="properties">
      {Object.entries(properties).map(
        ([name, value]) =>
          value != null &&
          value !== false && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** One figure of a list with the class "statistics". */
export function Statistic({
  title,
  figure,
  children,
}: PropsWithChildren<{ title: string; figure: ReactNode }>): ReactNode {
  return (
    <li className="card stack">
      <h2 title={title}>{title}</h2>
      <span className="figure">{figure}</span>
      {children}
    </li>
  );
}
