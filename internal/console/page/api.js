// The token lasts as long as the tab. Unlike a cookie, it goes to no other port of the host.
export const keepToken = token => sessionStorage.setItem("token", token);

// forgetToken reports whether there was one.
export function forgetToken() {
  const had = sessionStorage.getItem("token") !== null;
  sessionStorage.removeItem("token");
  return had;
}

// ask throws an Error whose status is that of the reply, or 0 if the process gave none.
export async function ask(path, query = {}, signal = null) {
  const token = sessionStorage.getItem("token");
  let reply, body;
  try {
    reply = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
    body = await reply.json();
  } catch {
    throw Object.assign(new Error("The process does not answer."), { status: 0 });
  }
  if (!reply.ok) throw Object.assign(new Error(body.error), { status: reply.status });
  return body;
}

// latestOnly returns an ask that gives up its last question when it is asked another. That one then never returns.
export function latestOnly() {
  let last;
  return (path, query) => {
    last?.abort();
    const { signal } = last = new AbortController();
    return new Promise((resolve, reject) => ask(path, query, signal).then(resolve, error => signal.aborted || reject(error)));
  };
}
