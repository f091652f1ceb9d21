// An ASP.NET Core service on port 8080 of loopback. Every path gives a page of the catalogue, and
// each of /hot, /lock, /allocation, /exceptions and /socket has one fault as well. Store.java is
// its twin.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Logging;

namespace Shop;

static class Store {
    static readonly Inventory inventory = new();

    static IResult Get(string path) {
        long result = path switch {
            "hot" => Pricing.Discount(Environment.TickCount64),
            "lock" => inventory.Reserve(),
            "allocation" => Report.Export(),
            "exceptions" => Cart.Total(),
            "socket" => Supplier.Quote(),
            _ => 0,
        };
        return Results.Text(Catalogue.Page() + result + "</html>", "text/html");
    }

    static void Main() {
        ThreadPool.SetMinThreads(8, 8);
        var builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.MapGet("/{path}", Get);
        app.Lifetime.ApplicationStarted.Register(() => Console.WriteLine("ready"));
        app.Run("http://127.0.0.1:8080");
    }
}

static class Catalogue {
    record Item(string Family, int Price);

    static List<Item> Items() =>
        Enumerable.Range(0, 40).Select(number => new Item("family-" + number % 7, number * 37 % 101)).ToList();

    static List<Item> CheapestFirst(List<Item> items) => items.OrderBy(item => item.Price).ToList();

    static Dictionary<string, int> Totals(List<Item> items) =>
        items.GroupBy(item => item.Family).ToDictionary(group => group.Key, group => group.Sum(item => item.Price));

    public static string Page() => "<html>" + string.Join("<p>", Totals(CheapestFirst(Items())));
}

static class Pricing {
    public static long Discount(long state) {
        for (int round = 0; round < 1_000_000; round++)
            state = state * 6364136223846793005L + (state >> 29);
        return state;
    }
}

class Inventory {
    long reserved;

    // The pause stands in for a write to a database.
    public long Reserve() {
        lock (this) {
            Thread.Sleep(2);
            return ++reserved;
        }
    }
}

static class Report {
    record Row(Row Previous, long[] Cells);

    // Reports outlive a young collection, which is what makes garbage costly.
    static readonly Row[] recent = new Row[64];
    static int count;

    public static long Export() {
        Row last = null;
        for (int number = 0; number < 10_000; number++)
            last = new Row(last, new long[4]);
        recent[count++ & 63] = last;
        return count;
    }
}

static class Cart {
    static int Parse(string quantity) {
        try {
            return int.Parse(quantity);
        } catch (FormatException) {
            return 1;
        }
    }

    public static long Total() {
        long total = 0;
        for (int line = 0; line < 200; line++)
            total += Parse("one");
        return total;
    }
}

static class Supplier {
    public static long Quote() {
        using var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        socket.Connect(IPAddress.Loopback, 8081);
        return socket.Receive(new byte[1]);
    }
}
