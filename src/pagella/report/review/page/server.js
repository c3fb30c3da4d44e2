// The address holds the link's secret and the grader's place; the server holds all else.

export function readAddress() {
  const [token, ...rest] = location.hash.slice(1).split("&");
  return { ...Object.fromEntries(new URLSearchParams(rest.join("&"))), token };
}

export function remember(where) {
  history.replaceState(null, "", `#${readAddress().token}&${new URLSearchParams(where)}`);
}

export class Unreachable extends Error {}

export async function ask(path, method = "GET", body = undefined) {
  const headers = { Authorization: `Bearer ${readAddress().token}` };
  const options = { method, headers, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Unreachable();
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
