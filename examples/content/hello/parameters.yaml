greeting: Hello
audience: world
