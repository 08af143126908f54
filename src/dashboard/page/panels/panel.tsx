import type { ComponentChildren, JSX } from 'preact';

/** In a drawing's own units: narrower on a phone, so that its text is not scaled down. */
export const drawingWidth = (): number => (matchMedia('(max-width: 560px)').matches ? 300 : 520);

export function Panel({
  id,
  title,
  children,
}: {
  id: string;
  title: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <section id={id} aria-labelledby={`${id}-title`}>
      <h2 id={`${id}-title`}>{title}</h2>
      {children}
    </section>
  );
}

export const Quiet = ({ children }: { children: ComponentChildren }): JSX.Element => (
  <p class="quiet">{children}</p>
);
