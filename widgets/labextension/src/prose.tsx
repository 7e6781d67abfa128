/** The server's sentences mark code with backticks, as for a terminal. */

import * as React from "react";

/** Split a text so that every second part is code. */
export function splitAtCode(text: string): string[] {
  return text.split(/`([^`\n]+)`/);
}

export function prose(text: string): React.ReactNode {
  return splitAtCode(text).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}
